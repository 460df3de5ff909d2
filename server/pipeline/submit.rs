//! How a task begins.

use drover::{
    artefact::{self, SubmittedPlan},
    settings::PhaseKind,
};

use super::{Context, Transition, evidence};
use crate::server::model::{
    Artefacts, Attachment, Decision, Dependency, DependencyStates, Issue, Options, Refusal, Status, Task, TaskId, Wait,
};

/// A new task, whose text has been checked against the limits.
#[derive(Clone, Debug, Default)]
pub struct Submission {
    pub project: String,
    pub title: String,
    pub body: String,
    pub author: String,
    pub request_id: String,
    pub issue: Option<Issue>,
    pub campaign: String,
    pub after: Vec<Dependency>,
    pub priority: i32,
    pub quick: bool,
    pub base: String,
    pub model: String,
    pub race: u32,
    pub attachments: Vec<Attachment>,
    /// The parsed plan, and its original text.
    pub plan: Option<(SubmittedPlan, String)>,
}

pub fn submit(
    id: TaskId,
    submission: &Submission,
    states: &DependencyStates,
    context: Context,
) -> Result<Decision, Refusal> {
    let task = Task {
        id,
        project: submission.project.clone(),
        title: submission.title.clone(),
        author: submission.author.clone(),
        request_id: submission.request_id.clone(),
        issue: submission.issue.clone(),
        campaign: submission.campaign.clone(),
        after: submission.after.clone(),
        priority: submission.priority,
        options: Options {
            quick: submission.quick,
            base: submission.base.clone(),
            model: submission.model.clone(),
            race: submission.race,
        },
        create_time: context.now,
        ..Task::default()
    };
    let mut step = Transition::new(task, context);
    if let Some(cycle) = submission.after.iter().find_map(|dependency| step.cycle_through(*dependency, states)) {
        return Err(Refusal::Cycle(cycle));
    }
    if let Some(why) = step.why_race_is_unaffordable().filter(|_| submission.race > 1) {
        return Err(Refusal::NotAllowed(format!("{why} Raise that limit, or race fewer candidates")));
    }
    step.begin_round();
    step.record("task_created", &submission.title).by(&submission.author);
    step.attach(&submission.attachments);
    match &submission.plan {
        Some((plan, text)) => step.adopt_plan(plan, text),
        None => step.enqueue(),
    }
    if step.task.status == Status::Waiting(Wait::Dependencies) {
        step.check_dependencies(states);
    }
    step.update_issue(None);
    step.update_status_comment(None);
    step.update_waits_and_held_files(&Task::default());
    step.notify(None);
    Ok(step.finish())
}

impl Transition<'_> {
    fn adopt_plan(&mut self, plan: &SubmittedPlan, text: &str) {
        let (artefacts, questions): (Artefacts, _) = match plan {
            SubmittedPlan::Markdown => ([(artefact::PLAN.into(), text.into())].into(), Vec::new()),
            SubmittedPlan::Data(plan) => {
                let context = (artefact::CONTEXT.into(), artefact::without_fence(text).into());
                ([(artefact::PLAN.into(), plan.to_markdown()), context].into(), plan.open_questions.clone())
            }
        };
        self.task.plan_given = true;
        self.task.plan_digest = evidence::plan_digest(&artefacts);
        for (name, content) in artefacts {
            self.put_artefact(&name, content.into());
        }

        let asker = self.task.position(PhaseKind::Plan).filter(|_| !questions.is_empty());
        let first = asker.or(self.task.position(PhaseKind::Implement)).unwrap_or_default();
        self.task.phases[..first].iter_mut().for_each(|phase| phase.skipped = true);
        self.go_to(first);
        if questions.is_empty() { self.enqueue() } else { self.block_on_questions(questions) }
    }
}
