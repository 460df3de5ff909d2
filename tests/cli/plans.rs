//! Plans as data: checking, submitting and showing them.

use drover::{
    artefact::{CONTEXT, PLAN},
    v1::PhaseState,
};
use serde_json::{Value, json};

use crate::harness::*;

fn plan() -> String {
    let step = json!({"id": "S1", "summary": "Greet in Swedish", "acceptance": ["It says hallå"]});
    format!("{:#}", json!({"files": [{"path": "work.txt"}], "steps": [step], "ticket": "ABC-1"}))
}

#[tokio::test]
async fn a_faulty_plan_gets_every_fault_at_once_and_makes_no_task() {
    let world = World::without_workers("").await;
    let faulty = json!({
        "files": [{"path": "../outside"}],
        "steps": [
            {"id": "A", "acceptance": ["a"], "depends_on": ["B"]},
            {"id": "B", "acceptance": ["b"], "depends_on": ["A", "Z"]},
            {"id": "A", "acceptance": ["c"]},
        ],
    });
    let faults = ["files[0].path", "steps[2].id: duplicate", "steps[1].depends_on[1]: unknown", "cycle: A -> B -> A"];

    for (text, faults) in [(faulty.to_string(), &faults[..]), ("{\n\"steps\": [,]}".into(), &["line 2, column 11"])] {
        let file = world.scratch.file("plan.json", text);
        Cli::new(&world.scratch).run(&["plan", "check", &file]).await.refused(faults);
        world.cli.run(&["submit", "--project", "demo", "Task", "--plan", &file]).await.refused(faults);
    }

    assert!(world.database.sql("SELECT id FROM tasks").await.is_empty());
}

#[tokio::test]
async fn a_plan_as_people_save_it_reads_like_a_clean_one() {
    let world = World::without_workers("").await;
    let fenced = format!("```json\n{}\n```\n", plan());

    for bytes in as_people_save_it(&plan()).into_iter().chain(as_people_save_it(&fenced)) {
        let file = world.scratch.file("plan.json", bytes);
        Cli::new(&world.scratch).run(&["plan", "check", &file]).await.ok();
        let stored = world.submit_with(&["--plan", &file]).await.artefact(CONTEXT).await.unwrap();
        assert_eq!(serde_json::from_str::<Value>(&stored).unwrap(), serde_json::from_str::<Value>(&plan()).unwrap());
    }
}

#[tokio::test]
async fn a_submitted_plan_starts_at_implement_and_its_acceptance_lines_are_reviewed() {
    let world = World::start("").await;
    world.agent.on("implement", r#"cp "$DROVER_TASK_DIR/plan/context.json" work.txt"#);
    let review =
        r#"{"verdict": "approve", "findings": [], "criteria": [{"id": "C1", "met": true, "evidence": "Seen"}]}"#;
    world.agent.on("review", &format!("artefact review/review.json '{review}'"));

    let task = world.submit_with(&["--plan", &world.scratch.file("plan.json", plan())]).await;

    assert_has(&task.delivers("work.txt").await, &["ABC-1"]);
    assert_eq!(task.route().await, "implement verify review deliver");
    assert_eq!(phases_in(&task.get().await, PhaseState::Skipped), "refine plan");
    assert_has(&task.prompts("review")[0], &["It says hallå"]);
    assert_has(&world.cli.run(&["plan", "show", &task.id]).await.ok(), &["S1: Greet in Swedish", "It says hallå"]);
}

#[tokio::test]
async fn a_markdown_plan_starts_at_implement_too() {
    let world = World::start("").await;

    let task = world.submit_with(&["--plan", &world.scratch.file("plan.md", "# Steps\n\n1. Greet.\n")]).await;
    task.completes().await;

    assert_eq!(task.route().await, "implement verify review deliver");
    assert_has(&task.artefact(PLAN).await.unwrap(), &["1. Greet."]);
}

#[tokio::test]
async fn replan_of_a_submitted_plan_runs_the_planning_phases() {
    let mut world = World::without_workers("").await;
    let task = world.submit_with(&["--plan", &world.scratch.file("plan.json", plan())]).await;

    task.direct("replan", &[]).await;
    world.add_worker("first", &[]).await;

    task.completes().await;
    assert_eq!(task.route().await, "refine plan implement verify review deliver");
    assert_lacks(&task.prompts("review")[0], "hallå");
}

#[tokio::test]
async fn the_schema_in_the_docs_is_the_programs() {
    let printed = Cli::new(&Scratch::new()).run(&["plan", "schema"]).await.ok();

    assert_eq!(read(source("docs/plan.schema.json")), printed, "run: drover plan schema >docs/plan.schema.json");
}
