//! Protected paths, and the names that drover writes into a repository.

use crate::harness::*;

const EDITS_CI: &str = "usual; mkdir -p .github/workflows; echo \"on: $TRY\" >.github/workflows/ci.yml";

#[tokio::test]
async fn a_protected_change_is_pushed_only_once_a_person_approves_it() {
    let world = World::start(QUICK).await;
    world.agent.on("implement", EDITS_CI);
    let task = world.submit().await;
    assert_has(&task.blocks("PROTECTED_PATH").await, &[".github/workflows/ci.yml", "drover approve"]);
    task.direct("retry", &[]).await;
    task.blocks("PROTECTED_PATH").await;
    world.cli.run(&["approve", "--all", "--project", "demo"]).await.ok();
    task.blocks("PROTECTED_PATH").await;
    assert_eq!(world.origin.task_branches(), [""; 0]);

    world.cli.run(&["approve", "--all", "--reason", "PROTECTED_PATH"]).await.ok();
    assert_eq!(task.delivers(".github/workflows/ci.yml").await, "on: 1");
    assert_eq!(task.route().await, "implement verify deliver");
}

#[tokio::test]
async fn an_approval_covers_that_content_and_no_later_edit() {
    let world = World::start(QUICK).await;
    world.agent.on("implement", EDITS_CI);
    world.agent.on_try("implement", 3, "usual");
    let task = world.submit().await;
    task.blocks("PROTECTED_PATH").await;
    let read = task.get().await.approval_digest;
    task.direct("approve", &["Change it once more", "--digest", &read]).await;
    task.blocks("PROTECTED_PATH").await;
    task.drover("approve", &["--digest", &read]).await.refused(&["read it again"]);
    task.direct("approve", &["Now change something else"]).await;
    assert_eq!(task.delivers(".github/workflows/ci.yml").await, "on: 2");
}

#[tokio::test]
async fn a_project_chooses_what_is_protected() {
    let world = World::start(&format!("{QUICK}protected = ['*.md']")).await;
    world.agent.on("implement", EDITS_CI);
    world.submit().await.completes().await;
    world.agent.on("implement", "rm README.md");
    assert_has(&world.submit().await.blocks("PROTECTED_PATH").await, &["README.md"]);
}

#[tokio::test]
async fn templates_name_the_branch_and_the_commit_and_a_title_stays_text() {
    let templates = "branch = 'bot/{{ id }}/{{ slug }}'\ncommit.message = 'feat: {{ subject }} ({{ author }})'";
    let world = World::start(&format!("{QUICK}{templates}")).await;
    let title = "Print {{ id }} and $(date)";
    let task = world.task(world.cli.run(&["submit", "--project", "demo", title]).await.ok().trim());
    assert_eq!(task.completes().await.branch, "bot/1/print-id-and-date");
    assert_eq!(
        world.origin.git(&["log", "-1", "--format=%B", "bot/1/print-id-and-date"]),
        format!("feat: {title} (admin)")
    );
    task.direct("restart", &[]).await;
    assert_eq!(task.completes().await.branch, "bot/1/print-id-and-date-r2");

    for (settings, fault) in
        [("branch = 'bot/{{ slug }}'", "no two tasks"), ("commit.message = '{{ titel }}'", "`titel`")]
    {
        let file = world.scratch.file("bad.toml", settings);
        world.cli.run(&["project", "update", "demo", "--config", &file]).await.refused(&["line 1", fault]);
    }
}

#[tokio::test]
async fn a_block_says_how_many_protected_files_it_does_not_name() {
    let world = World::start(QUICK).await;
    world
        .agent
        .on("implement", "mkdir -p .github/workflows; for n in $(seq 23); do echo a >.github/workflows/$n; done");

    let task = world.submit().await;

    assert_has(&task.blocks("PROTECTED_PATH").await, &[" and 3 more"]);
    assert_eq!(task.get().await.change.unwrap().protected_file_count, 23);
}
