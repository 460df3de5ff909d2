//! The six phases, what they hand on, and how a project changes them.

use drover::{
    artefact::{self, Checks},
    v1::{Outcome, PhaseState, Verification},
};

use crate::harness::*;

#[tokio::test]
async fn a_task_goes_through_six_phases_to_a_checked_branch() {
    let world = World::start("checks = ['test -s work.txt']").await;
    let base = world.origin.tip("main");

    let task = world.submit().await;
    let done = task.completes().await;

    assert_eq!(task.route().await, "refine plan implement verify review deliver");
    assert_eq!(phases_in(&done, PhaseState::Complete), "refine plan implement verify review deliver");
    assert_eq!(done.verification(), Verification::Passed);
    assert_eq!(world.origin.show(&done.branch, "work.txt"), "try 1");
    assert_eq!(world.origin.files(&done.branch), [".gitignore", "README.md", "work.txt"]);
    assert_eq!(world.origin.tip(&format!("{}^", done.branch)), base);
    assert_eq!(world.origin.tip("main"), base);
    let checks = Checks::parse(&task.artefact(artefact::CHECKS).await.unwrap()).unwrap();
    assert_eq!(checks.commit, world.origin.tip(&done.branch));
    assert_eq!(checks.commit, done.delivered_commit);
}

#[tokio::test]
async fn events_tell_the_story_without_gaps() {
    let world = World::start(QUICK).await;
    let task = world.submit().await;
    let done = task.completes().await;

    let events = task.events().await;
    assert!(events.iter().map(|event| event.sequence).eq(1..=done.last_event));
    assert_eq!((&*events[0].kind, &*events[0].author), ("task_created", "admin"));
    assert_eq!(events.last().unwrap().kind, "task_completed");
    assert_eq!(task.events_of("phase_completed").await.len(), 3);
    assert_eq!(task.events_of("delivered").await[0].details["commit"], done.delivered_commit);
}

#[tokio::test]
async fn each_phase_gets_the_task_and_the_artefacts_before_it() {
    let world = World::start("").await;
    world.agent.on("implement", r#"cat "$DROVER_TASK_DIR/plan/plan.md" >work.txt"#);
    let body = world.scratch.file("body.md", "Mind {{ braces }}, $(commands) and 'quotes'.");

    let task = world.submit_with(&["--body-file", &body]).await;

    assert_eq!(task.delivers("work.txt").await, "Plan 1: write work.txt.");
    let prd = world.workers[0].path(&task, artefact::PRD);
    assert_has(
        &task.prompts("refine")[0],
        &["Do the work", "Mind {{ braces }}, $(commands) and 'quotes'.", prd.to_str().unwrap()],
    );
    assert_has(&task.prompts("review")[0], &["The work is there"]);
    assert_eq!(task.drover("prompt", &["plan"]).await.ok().trim(), task.prompts("plan")[0].trim());
}

#[tokio::test]
async fn with_no_checks_a_task_says_unverified() {
    let world = World::start(QUICK).await;
    let task = world.submit().await;

    assert_eq!(task.completes().await.verification(), Verification::Unverified);
    assert_has(&task.drover("show", &[]).await.ok().to_lowercase(), &["unverified"]);
    assert_has(&world.cli.run(&["list"]).await.ok().to_lowercase(), &["unverified"]);
}

#[tokio::test]
async fn what_read_only_phases_and_checks_change_is_never_delivered() {
    let world = World::start("checks = ['test ! -e planned.txt && echo x >checked.txt && echo x >>work.txt']").await;
    world.agent.on("plan", "usual; echo x >planned.txt; echo x >>README.md");
    world.agent.on("review", "test ! -e checked.txt && usual; echo x >reviewed.txt");

    let branch = world.submit().await.completes().await.branch;

    assert_eq!(world.origin.git(&["diff", "--name-only", "main", &branch]), "work.txt");
    assert_eq!(world.origin.show(&branch, "work.txt"), "try 1");
}

#[tokio::test]
async fn no_diff_blocks_with_the_agents_last_words() {
    let world = World::start(QUICK).await;
    world.agent.on("implement", "echo 'The date is already right.'");

    let task = world.submit().await;

    assert_has(&task.blocks("NO_CHANGE").await, &["The date is already right."]);
    assert!(world.origin.task_branches().is_empty());
}

#[tokio::test]
async fn an_invalid_artefact_fails_the_job_and_the_next_try_is_told_why() {
    let world = World::start("phases = ['plan']").await;
    world.agent.on_try(
        "plan",
        1,
        r#"usual; artefact plan/context.json '{"steps": [{"id": "A", "acceptance": ["a"], "depends_on": ["Z"]}]}'"#,
    );

    let task = world.submit().await;
    task.completes().await;

    assert_eq!(task.outcomes("plan").await, [Outcome::Failed, Outcome::Succeeded]);
    assert_has(&task.prompts("plan")[1], &["steps[0].depends_on[0]", "unknown step"]);
}

#[tokio::test]
async fn quick_runs_implement_verify_and_deliver() {
    let world = World::start("").await;
    let task = world.submit_with(&["--quick"]).await;

    assert_eq!(task.delivers("work.txt").await, "try 1");
    assert_eq!(task.route().await, "implement verify deliver");
}

#[tokio::test]
async fn a_project_adds_phases_of_its_own() {
    let world = World::start(
        "phases = ['survey', 'implement', 'docs', 'lint', 'audit', 'deliver']
         phase.survey.prompt = 'Survey the land.'
         phase.docs = { prompt = 'Write the manual.', edits = true }
         phase.lint.commands = ['test -e manual.md']
         phase.audit.prompt = 'Audit the books.'",
    )
    .await;
    world.agent.on("survey", "artefact plan/survey.md 'The land is flat.'");
    world.agent.on("implement", r#"cp "$DROVER_TASK_DIR/plan/survey.md" work.txt"#);
    world.agent.on("docs", "echo Manual >manual.md");
    world.agent.on("audit", r#"review approve true fine; cd "$DROVER_TASK_DIR/review" && mv review.json audit.json"#);

    let task = world.submit().await;

    assert_eq!(task.delivers("work.txt").await, "The land is flat.");
    assert_eq!(task.delivers("manual.md").await, "Manual");
    assert_eq!(task.route().await, "survey implement docs lint audit deliver");
    assert_has(&task.prompts("survey")[0], &["Survey the land."]);
    assert_has(&task.prompts("docs")[0], &["Write the manual."]);
    assert_has(&task.prompts("audit")[0], &["Audit the books."]);
}

#[tokio::test]
async fn a_phase_has_its_own_agent_and_prompt() {
    let world = World::start("").await;
    let reviewer = Agent::new(&world.scratch, "reviewer");
    let own = format!("[phase.review]\nprompt = 'Be strict.'\nagent.command = {}", reviewer.command());
    world.configure(&own).await;

    let task = world.submit().await;
    task.completes().await;

    assert!(task.prompts("review").is_empty());
    assert_has(&reviewer.prompts(&task.id, "review")[0], &["Be strict."]);
    assert_lacks(&task.prompts("implement")[0], "Be strict.");
}

#[tokio::test]
async fn the_tasks_model_wins_over_the_phases_which_wins_over_the_projects() {
    let world = World::without_workers("agent.model = 'usual'\nphase.refine.model = 'thinker'").await;
    let mut models = Vec::new();
    for (worker, args) in [("a", &["--quick"][..]), ("b", &[]), ("c", &["--model", "chosen"])] {
        world.submit_with(args).await;
        let lease = FakeWorker::join(&world.server, worker).await.lease().await;
        let Some(drover::v1::lease::Action::RunAgent(run)) = lease.action else { panic!("{lease:?}") };
        models.push(run.agent.unwrap().model);
    }
    assert_eq!(models, ["usual", "thinker", "chosen"]);
}

#[tokio::test]
async fn a_rounds_phases_are_fixed_but_other_settings_are_read_per_job() {
    let world = World::start(QUICK).await;
    world.agent.on("implement", "gate working; usual");
    let task = world.submit().await;
    world.agent.reaches("working").await;

    world.configure("checks = ['true']").await;
    world.agent.open("working");

    assert_eq!(task.completes().await.verification(), Verification::Passed);
    assert_eq!(task.route().await, "implement verify deliver");
}

#[tokio::test]
async fn a_check_phase_that_leaves_the_settings_blocks_the_rounds_that_have_it() {
    let settings =
        |name: &str| format!("phases = ['implement', '{name}', 'deliver']\nphase.{name}.commands = ['true']");
    let world = World::start(&settings("lint")).await;
    world.agent.on("implement", "gate working; usual");
    let task = world.submit().await;
    world.agent.reaches("working").await;

    world.configure(&settings("style")).await;
    world.agent.open("working");

    assert_has(&task.blocks("SETTINGS_INVALID").await, &["lint", "restart"]);
    task.direct("restart", &[]).await;
    task.completes().await;
    assert_eq!(task.route().await, "implement implement style deliver");
}

#[tokio::test]
async fn a_diff_that_is_no_utf8_keeps_its_bytes() {
    let world = World::start(QUICK).await;
    world.agent.on("implement", r"printf 'caf\351\n' >menu.txt");
    let task = world.submit().await;
    task.completes().await;

    let request = drover::v1::GetArtefactRequest { task_id: task.id.clone(), name: drover::artefact::DIFF.into() };
    let diff = world.api.tasks().get_artefact(request).await.unwrap().into_inner().content;

    assert!(diff.ends_with(b"+caf\xe9\n"), "{}", diff.escape_ascii());
}
