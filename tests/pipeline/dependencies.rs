//! Tasks that wait for others: by `--after`, or because their plans change the same files.

use drover::v1::{Outcome, TaskState};

use crate::harness::*;

const OWN_FILE: &str = "gate $DROVER_TASK_ID; echo done >task-$DROVER_TASK_ID";
const OVERLAP: &str = "overlap = { wait = true, exempt = ['*.lock'] }\n";

#[tokio::test]
async fn a_task_waits_for_its_dependencies_and_starts_from_their_merged_work_on_any_worker() {
    let mut world = World::start("checks = ['test -f task-$DROVER_TASK_ID']").await;
    world.agent.on("implement", OWN_FILE);
    world.agent.on("refine", "note refined-$DROVER_TASK_ID \"$(echo task-*)\"; usual");
    let (one, two) = (world.submit_with(&["--quick"]).await, world.submit_with(&["--quick"]).await);
    let last = world.submit_with(&["--after", &one.id, "--after", &two.id]).await;
    assert_has(&last.waits("AWAITING_DEPENDENCY", &[&one, &two]).await, &["task 1, task 2", "drover proceed 3"]);
    world.agent.open("1");
    last.waits("AWAITING_DEPENDENCY", &[&two]).await;
    assert_eq!(last.route().await, "");

    world.origin.commit(&[("moved", "The base moved on.")]);
    world.agent.on("review", "gate review; usual");
    ["2", "3"].iter().for_each(|gate| world.agent.open(gate));
    assert_eq!(world.agent.note("refined-3").await, "task-1 task-2");

    // The merged base is on no remote, and neither are its parents any longer.
    world.agent.reaches("review").await;
    for branch in world.origin.task_branches() {
        world.origin.git(&["branch", "-D", &branch]);
    }
    world.origin.git(&["-c", "gc.reflogExpire=now", "gc", "--prune=now"]);
    world.cli.run(&["worker", "drain", "first"]).await.ok();
    world.agent.open("review");
    world.workers[0].process.ends().await;
    world.add_worker("second", &[]).await;

    let done = last.completes().await;
    assert_eq!((done.worker.as_str(), done.builds_on.join(" ").as_str()), ("second", "1 2"));
    assert_has(&world.origin.files(&done.branch).join(" "), &["moved task-1 task-2 task-3"]);
    assert_eq!(done.change.unwrap().files_changed, 1, "the change is measured from the merged base");
}

#[tokio::test]
async fn a_cancelled_or_conflicting_dependency_blocks_until_a_person_decides() {
    let world = World::start(QUICK).await;
    world.agent.on("implement", "gate $DROVER_TASK_ID; echo $DROVER_TASK_ID >work.txt");
    world.cli.run(&["submit", "--project", "demo", "Later", "--after", "7"]).await.refused(&["there is no task 7"]);
    let (one, two) = (world.submit().await, world.submit().await);
    let last = world.submit_with(&["--after", "1,2"]).await;
    one.drover("proceed", &[]).await.refused(&["cannot proceed task 1"]);

    two.direct("cancel", &[]).await;
    assert_has(&last.blocks("DEPENDENCY_CANCELLED").await, &["task 2", "drover retry 3", "drover proceed 3"]);
    let other = world.submit_with(&["--after", "1,2"]).await;
    other.blocks("DEPENDENCY_CANCELLED").await;
    other.direct("proceed", &[]).await;
    other.waits("AWAITING_DEPENDENCY", &[&one]).await;

    two.direct("restart", &[]).await;
    last.direct("retry", &[]).await;
    last.waits("AWAITING_DEPENDENCY", &[&one, &two]).await;
    ["1", "2", "3", "4"].iter().for_each(|gate| world.agent.open(gate));
    assert_eq!(other.completes().await.builds_on, ["1"]);
    assert_has(&last.blocks("DELIVERY_UNUSABLE").await, &["conflict", "work.txt", "drover proceed 3"]);
    last.direct("proceed", &[]).await;
    assert_eq!(last.delivers("work.txt").await, "3");
}

#[tokio::test]
async fn tasks_that_plan_the_same_file_take_turns_and_others_run_beside_them() {
    let mut world = World::without_workers(&format!("{QUICK}{OVERLAP}")).await;
    world.agent.on("implement", "gate $DROVER_TASK_ID; mkdir -p src; echo $DROVER_TASK_ID >>src/date.rs");
    let first = world.submit_planned(&["src/date.rs", "Cargo.lock"]).await;
    let same = world.submit_planned(&["./src/date.rs"]).await;
    let folder = world.submit_planned(&["src/"]).await;
    let apart = world.submit_planned(&["src.md", "Cargo.lock"]).await;
    // All four are claimed in one batch.
    world.add_worker("first", &[("DROVER_SLOTS", "4")]).await;

    assert_has(&same.waits("AWAITING_OVERLAP", &[&first]).await, &["task 1, which also changes src/date.rs"]);
    folder.waits("AWAITING_OVERLAP", &[&first]).await;
    world.agent.reaches(&first.id).await;
    world.agent.reaches(&apart.id).await;

    world.agent.open(&first.id);
    folder.waits("AWAITING_OVERLAP", &[&same]).await;
    [&same, &folder].iter().for_each(|task| world.agent.open(&task.id));
    assert_eq!(folder.delivers("src/date.rs").await, "1\n2\n3");
    assert_eq!(folder.outcomes("implement").await, [Outcome::Succeeded]);
}

#[tokio::test]
async fn a_task_starts_from_overlapping_work_that_was_complete_before_its_turn_but_not_before_its_round() {
    let mut world = World::without_workers(&format!("{QUICK}{OVERLAP}limits.tries = 1")).await;
    world.agent.on("implement", "mkdir -p src; echo $DROVER_TASK_ID >>src/date.rs");
    world.submit_planned(&["src/date.rs"]).await;
    world.submit_planned(&["src/*.rs"]).await;
    let whole_tree = world.submit_planned(&["."]).await;
    let last = world.submit_planned(&["README.md"]).await;
    // With one slot, and the most urgent first, each is complete before the next is claimed.
    world.add_worker("first", &[("DROVER_SLOTS", "1")]).await;

    assert_eq!(whole_tree.delivers("src/date.rs").await, "1\n2\n3");
    assert_eq!(last.delivers("src/date.rs").await, "1\n2\n3\n4");
    assert_eq!(last.events_of("task_waiting").await, []);
    assert_has(&last.events_of("overlap_found").await[0].message, &["task 3, which also changed ."]);

    world.agent.on("implement", "[ $DROVER_TASK_ID = 6 ] || exit 1; echo 6 >README.md");
    let live = world.submit_planned(&["other"]).await;
    live.blocks("TRIES_SPENT").await;
    assert_eq!(world.submit_planned(&["README.md"]).await.completes().await.builds_on, [""; 0]);

    // A server tidies as it starts. Only task 6 was complete after a live task began.
    world.server.restart().await;
    let holders = async || world.database.sql("SELECT task_id FROM held_files ORDER BY 1").await;
    eventually("older files are forgotten", async || holders().await == ["5", "6"]).await;
}

#[tokio::test]
async fn a_dependency_that_is_restarted_during_the_wait_is_awaited_again() {
    let mut world = World::without_workers(QUICK).await;
    world.add_worker("first", &[("DROVER_SLOTS", "4")]).await;
    world.agent.on("implement", OWN_FILE);
    let (one, two) = (world.submit().await, world.submit().await);
    let last = world.submit_with(&["--after", "1,2"]).await;
    ["1", "3"].iter().for_each(|gate| world.agent.open(gate));
    last.waits("AWAITING_DEPENDENCY", &[&two]).await;

    world.agent.on_try("implement", 2, "gate again; echo better >task-1");
    one.direct("restart", &[]).await;
    world.agent.open("2");
    last.waits("AWAITING_DEPENDENCY", &[&one]).await;

    world.agent.open("again");
    assert_eq!(last.delivers("task-1").await, "better");
}

#[tokio::test]
async fn a_person_overrides_an_overlap_and_a_task_that_is_not_at_work_holds_nobody_up() {
    let mut world = World::without_workers(&format!("{QUICK}{OVERLAP}limits.tries = 1")).await;
    world.add_worker("first", &[("DROVER_SLOTS", "4")]).await;
    world.agent.on("implement", "gate $DROVER_TASK_ID; exit 1");
    let mut holder = world.submit_planned(&["src"]).await;
    for way_out in ["pause", "fail", "cancel", "replan", "proceed"] {
        world.agent.reaches(&holder.id).await;
        let next = world.submit_planned(&["src"]).await;
        next.waits("AWAITING_OVERLAP", &[&holder]).await;
        match way_out {
            "fail" => world.agent.open(&holder.id),
            "proceed" => next.direct("proceed", &[]).await,
            directive => holder.direct(directive, &[]).await,
        }
        let running = next.until("runs", |task| task.state() == TaskState::Running).await;
        assert_eq!(running.builds_on, [""; 0], "{way_out}");
        holder = next;
    }
}

#[tokio::test]
async fn work_on_another_base_is_waited_for_and_not_merged() {
    let world = World::start(QUICK).await;
    world.origin.git(&["branch", "release"]);
    world.origin.commit(&[("unreleased", "Only on main.")]);
    world.agent.on("implement", "echo done >task-$DROVER_TASK_ID");
    let first = world.submit().await;

    let second = world.submit_with(&["--base", "release", "--after", &first.id]).await;

    assert_eq!(world.origin.files(&second.completes().await.branch), [".gitignore", "README.md", "task-2"]);
    assert_has(&second.log().await, &["the work of task 1 is left out, since its base is main"]);
}

#[tokio::test]
async fn two_replicas_let_only_one_of_many_rivals_implement_at_a_time() {
    let mut world = World::without_workers(&format!("{QUICK}{OVERLAP}")).await;
    let replica = world.replica("replica", "60s").await;
    let _other = Worker::start(&world.scratch, &replica, "second", &[("DROVER_SLOTS", "4")]).await;
    world.add_worker("first", &[("DROVER_SLOTS", "4")]).await;
    world.cli.run(&["project", "pause", "demo"]).await.ok();
    let tasks = futures_util::future::join_all((0..8).map(|_| world.submit_planned(&["work.txt"]))).await;

    world.cli.run(&["project", "resume", "demo"]).await.ok();

    let mut lines = Vec::new();
    for task in &tasks {
        lines.push(task.delivers("work.txt").await.lines().count());
    }
    lines.sort_unstable();
    assert_eq!(lines, Vec::from_iter(1..=8), "each starts from the work of all before it");
}

#[tokio::test]
async fn a_partial_clone_merges_deliveries_and_every_check_that_they_touch_runs_on_the_whole() {
    let settings =
        "git = { sparse = ['docs'], filter = 'blob:none' }\nchecks = [{ run = 'echo api', paths = ['api/'] }]";
    let mut world = World::start(&format!("{QUICK}{settings}")).await;
    world.origin.git(&["config", "uploadpack.allowFilter", "true"]);
    world.origin.commit(&[("api/main", "1\n2\n3\n4\n5\n6\n"), ("docs/guide", "guide\n"), ("web/page", "page\n")]);
    let script = r"mkdir -p api; case $DROVER_TASK_ID in
        1) printf 'one\n2\n3\n4\n5\n6\n' >api/main ;;
        2) printf '1\n2\n3\n4\n5\nsix\n' >api/main ;;
        3) echo more >>docs/guide ;;
        esac";
    world.agent.on("implement", script);
    for task in [world.submit().await, world.submit().await] {
        task.completes().await;
    }
    world.workers.clear();
    world.add_worker("second", &[]).await;

    let last = world.submit_with(&["--after", "1,2"]).await;

    assert_eq!(last.delivers("api/main").await, "one\n2\n3\n4\n5\nsix");
    assert_eq!(last.delivers("web/page").await, "page");
    assert_has(&last.log().await, &["[check] passed"]);
}

#[tokio::test]
async fn work_that_builds_on_another_task_is_kept_though_its_base_branch_goes() {
    let world = World::start("phases = ['implement', 'deliver']").await;
    world.origin.git(&["branch", "feature"]);
    world.agent.on("implement", "echo done >task-$DROVER_TASK_ID; [ $DROVER_TASK_ID != 2 ] || gate working");
    let first = world.submit_with(&["--base", "feature"]).await;
    let second = world.submit_with(&["--base", "feature", "--after", &first.id]).await;
    world.agent.reaches("working").await;

    world.origin.git(&["branch", "-D", "feature"]);
    // Its fetch prunes the branch from the worker's clone.
    world.submit().await.completes().await;
    world.agent.open("working");

    assert_eq!(second.delivers("task-2").await, "done");
}
