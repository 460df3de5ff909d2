//! Settings that do not work on the base cost no agent run.

use crate::harness::*;

#[tokio::test]
async fn setup_that_fails_on_the_base_blocks_at_once_until_it_is_mended() {
    for mode in SANDBOX_MODES {
        let world = World::with_sandbox(mode, "setup = ['no-such-installer sync']").await;

        let task = world.submit().await;

        assert_has(&task.blocks("SETUP_FAILED").await, &["no-such-installer: not found", "drover retry"]);
        assert_eq!(task.route().await, "refine");
        assert!(task.prompts("refine").is_empty());
        let blocked = task.get().await;
        assert_eq!((blocked.cost_usd, blocked.jobs_without_cost), (Some(0.0), 0));
        world.configure("setup = ['true']").await;
        task.direct("retry", &[]).await;
        task.completes().await;
    }
}

#[tokio::test]
async fn setup_that_hangs_is_called_a_timeout() {
    for mode in SANDBOX_MODES {
        let settings = "setup = ['echo Waiting for $((1+1)) locks; tail -f /dev/null']\nlimits.phase_timeout = '3s'";
        let world = World::with_sandbox(mode, &format!("{QUICK}{settings}")).await;

        let task = world.submit().await;

        assert_has(&task.blocks("SETUP_FAILED").await, &["timed out on the base", "Waiting for 2 locks"]);
        assert!(task.prompts("implement").is_empty());
    }
}

#[tokio::test]
async fn setup_that_fills_the_disk_is_stopped_and_its_files_are_removed() {
    for mode in SANDBOX_MODES {
        let mut world = World::without_workers(&format!("{QUICK}setup = ['mkdir build; yes >build/huge']")).await;
        // The worker gets a small disk of its own, in namespaces that any user may make.
        let on_small_disk = r#"mkdir "$DROVER_DATA" && mount -t tmpfs -o size=64m tmpfs "$DROVER_DATA" && exec "$0""#;
        let worker = Worker::command(&world.scratch, &world.server, "first");
        let mut unshare = world.scratch.command("unshare");
        unshare.args(["--map-root-user", "--mount", "sh", "-c", on_small_disk]).arg(worker.get_program());
        unshare.envs(worker.get_envs().filter_map(|(name, value)| Some((name, value?))));
        let _worker =
            Process::start(&world.scratch, unshare.envs([("DROVER_MIN_FREE_DISK", "16MB"), ("DROVER_SANDBOX", mode)]));

        let task = world.submit().await;

        assert_has(&task.blocks("SETUP_FAILED").await, &["filled the worker's disk"]);
        if mode != "off" {
            world.agent.let_into_sandbox();
        }
        world.configure(&format!("{QUICK}setup = ['mkdir -p build; head -c 8000000 /dev/zero >build/large']")).await;
        task.direct("retry", &[]).await;
        task.completes().await;
    }
}

#[tokio::test]
async fn a_check_that_cannot_start_blocks_before_implement() {
    for mode in SANDBOX_MODES {
        let world = World::with_sandbox(mode, &format!("{QUICK}checks = ['python3 -I -S -m pytest']")).await;

        let task = world.submit().await;

        assert_has(&task.blocks("CHECK_CANNOT_START").await, &["No module named pytest"]);
        assert!(task.prompts("implement").is_empty());
    }
}

#[tokio::test]
async fn the_agent_is_told_of_a_check_that_fails_on_the_base_and_may_ask_about_it() {
    let check = "checks = ['test -s work.txt || { echo Missing $((1+1)) lines; false; }']";
    let world = World::start(&format!("{QUICK}{check}")).await;
    world.agent.on_try("implement", 1, "echo begun >draft.txt; artefact plan/question.md 'Is the check right?'");

    let task = world.submit().await;

    assert_has(&task.blocks("OPEN_QUESTIONS").await, &["Is the check right?"]);
    assert_has(&task.prompts("implement")[0], &["already fail on the base", "Missing 2 lines", "plan/question.md"]);
    task.direct("reply", &["It is, so mend the code"]).await;
    assert_eq!(task.delivers("draft.txt").await, "begun");
    assert_has(&task.prompts("implement")[1], &["Is the check right?", "It is, so mend the code"]);
    assert_eq!(task.route().await, "implement implement verify deliver");
}
