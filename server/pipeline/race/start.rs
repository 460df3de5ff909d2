//! How a race begins.

use drover::{
    artefact,
    settings::{AgentChoice, PhaseKind, Settings},
};

use super::{super::Context, Transition, is_raced};
use crate::server::model::{Candidacy, Code, Issue, Race, RaceCandidate, RoundState, Status, Task, TaskId};

impl Task {
    pub fn race_size(&self, settings: &Settings) -> u32 {
        if self.options.race == 0 { settings.race } else { self.options.race }
    }

    /// How many candidates the task's next claim starts. Only a round's first work is raced, and never a revision.
    pub fn candidates_to_start(&self, settings: &Settings) -> u32 {
        let work = &self.work;
        let is_first_work = self.phase().kind == PhaseKind::Implement && self.newest_checkpoint().is_none();
        let may_race = self.candidacy.is_none() && work.race.is_none() && work.agent_choice.is_none();
        Some(self.race_size(settings)).filter(|size| *size > 1 && is_first_work && may_race).unwrap_or_default()
    }
}

impl Transition<'_> {
    pub(in super::super) fn start_race(&mut self, ids: &[TaskId]) {
        if let Some(why) = self.why_race_is_unaffordable() {
            return self.block(Code::BudgetSpent, &why);
        }
        let mut race = Race::default();
        for (id, number) in ids.iter().zip(1..) {
            let candidate = self.new_candidate(*id, number);
            let agent = candidate.chosen_agent();
            let agent = format!("{} {}", agent.program(), agent.model).trim_end().to_owned();
            race.candidates.push(RaceCandidate { number, task: *id, agent, ..RaceCandidate::default() });
            self.candidates.push(candidate);
        }
        let tasks = ids.iter().map(TaskId::to_string).collect::<Vec<_>>().join(", ");
        self.record("race_started", format!("{} candidates race, as tasks {tasks}", ids.len())).with("tasks", tasks);
        self.task.work.race = Some(race);
        self.task.has_candidates = true;
        self.resume_race();
    }

    fn new_candidate(&self, id: TaskId, number: u32) -> Self {
        let (parent, now) = (&self.task, self.context.now);
        let candidacy = Candidacy {
            parent: parent.id,
            number,
            issue: parent.issue.as_ref().map(Issue::name).unwrap_or_default(),
            will_push: parent.position(PhaseKind::Deliver).is_some(),
            ..Candidacy::default()
        };
        let task = Task {
            id,
            project: parent.project.clone(),
            title: parent.title.clone(),
            author: parent.author.clone(),
            priority: parent.priority,
            options: parent.options.clone(),
            candidacy: Some(candidacy),
            create_time: now,
            round: parent.round,
            // The queue's order follows this time, and the race has had its turn.
            round_time: parent.round_time,
            phases: parent.phases.iter().filter(|phase| is_raced(phase.kind)).cloned().collect(),
            status: Status::Queued { not_before: now },
            work: RoundState {
                branch: parent.work.branch.clone(),
                base: parent.work.base.clone(),
                agent_choice: (!self.context.settings.candidates.is_empty()).then_some(AgentChoice::Candidate(number)),
                ..RoundState::default()
            },
            replies_handled: parent.replies_handled,
            ..Task::default()
        };
        let mut candidate = Self::new(task, Context { candidates: &[], ..self.context });
        candidate.record("task_created", format!("Candidate {number} of task {}", parent.id));
        let is_of_plan = |name: &String| name.starts_with("plan/") && name != artefact::DESCRIPTION;
        for (name, text) in self.context.artefacts.iter().filter(|(name, _)| is_of_plan(name)) {
            candidate.put_artefact(name, text.clone().into());
        }
        candidate
    }
}
