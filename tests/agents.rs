//! What an agent is given, and what happens when one misbehaves.

use drover::{artefact::PRD, v1::Outcome};

use crate::harness::*;

#[tokio::test]
async fn an_agent_gets_only_the_variables_that_are_meant_for_it() {
    let mut world = World::without_workers("").await;
    let of_checks = world.scratch.arg("of-checks");
    world.configure(&format!("{QUICK}checks = ['env >{of_checks}']\nagent.env = ['LISTED']")).await;
    let env = [("LISTED", "passed-on"), ("UNLISTED", "kept-back"), ("GITHUB_TOKEN", "kept-back")];
    world.add_worker("first", &env).await;
    world.agent.on("implement", r#"note env "$(env; pwd)"; usual"#);

    let task = world.submit().await;
    task.completes().await;

    let folder = world.workers[0].data.join("tasks/1").display().to_string();
    let of_agent = world.agent.note("env").await;
    assert_has(&of_agent, &["LISTED=passed-on", "DROVER_PHASE=implement", "DROVER_TASK_ID=1"]);
    assert_has(&of_agent, &[&format!("DROVER_TASK_DIR={folder}\n")]);
    assert!(of_agent.ends_with(&format!("\n{folder}/tree")));
    for env in [&of_agent, &read(&of_checks)] {
        assert_has(env, &["PATH="]);
        assert_lacks(env, "kept-back");
        assert_lacks(env, "DROVER_TOKEN");
    }
    assert_lacks(&read(&of_checks), "ANTHROPIC_API_KEY");
}

#[tokio::test]
async fn an_agent_that_never_reads_a_long_prompt_holds_up_nothing() {
    let world = World::start(&format!("{QUICK}agent.command = ['sh', '-c', 'echo done >work.txt']")).await;
    let body = world.scratch.file("body.md", "A long line of the description.\n".repeat(20_000));

    assert_eq!(world.submit_with(&["--body-file", &body]).await.delivers("work.txt").await, "done");
}

#[tokio::test]
async fn a_question_in_prose_is_no_progress_and_reaches_the_person() {
    let world = World::start("limits.tries = 2").await;
    world.agent.on("refine", "echo 'Should I use UTC?'");

    let task = world.submit().await;

    assert_has(&task.blocks("TRIES_SPENT").await, &["prd.json", "Should I use UTC?"]);
    assert_eq!(task.route().await, "refine refine");
}

#[tokio::test]
async fn an_artefact_that_is_a_link_a_fifo_or_huge_fails_the_job_unread() {
    let world = World::start("limits.tries = 1").await;
    let (token_file, token) = (world.server.data.join("worker.token"), world.server.token("worker"));
    let link = format!("ln -s {}", token_file.display());
    for (make, why) in [(&*link, "link"), ("mkfifo", "regular file"), ("truncate -s 2G", "2 MiB")] {
        world.agent.on("refine", &format!(r#"{make} "$DROVER_TASK_DIR/plan/prd.json""#));

        let task = world.submit().await;

        let message = task.blocks("TRIES_SPENT").await;
        assert_has(&message, &["prd.json", why]);
        assert_lacks(&(message + &task.log().await), &token);
        assert_eq!(task.artefact(PRD).await, None);
    }
}

#[tokio::test]
async fn nothing_is_read_through_an_artefact_folder_that_is_a_link() {
    let world = World::start("limits.tries = 1").await;
    let outside = world.scratch.file("outside/prd.json", r#"{"problem": "Private", "acceptance": ["a"]}"#);
    let folder = world.scratch.arg("outside");
    world.agent.on("refine", &format!(r#"cd "$DROVER_TASK_DIR" && rmdir plan && ln -s {folder} plan"#));
    let task = world.submit().await;

    task.blocks("TRIES_SPENT").await;
    assert_eq!(task.artefact(PRD).await, None);

    world.agent.on("refine", "usual");
    task.direct("replan", &[]).await;
    task.completes().await;
    assert_has(&read(outside), &["Private"]);
}

#[tokio::test]
async fn a_70_mb_line_and_a_5_mb_event_are_cut_in_flat_memory() {
    let world = World::start(&format!("{IMPLEMENT_ONLY}agent.output = 'claude'")).await;
    let script = r#"
        head -c 70000000 /dev/zero | tr '\0' x; echo
        printf '{"type":"assistant","message":{"content":[{"type":"text","text":"'
        head -c 5000000 /dev/zero | tr '\0' y; echo '"}]}}'
        usual; result 1"#;
    world.agent.on("implement", script);
    let before = world.workers[0].process.peak_memory();

    let task = world.submit().await;

    assert_eq!(task.completes().await.cost_usd, Some(1.0));
    let log = task.log().await;
    assert!(log.lines().any(|line| line.contains("xxxx") && line.contains("[cut")));
    assert!(log.lines().any(|line| line.contains("yyyy") && line.contains("[cut")));
    assert!(log.len() < 4 * drover::limits::LOG_LINE);
    assert!(world.workers[0].process.peak_memory() - before < 70_000_000, "the worker held the whole line");
}

#[tokio::test]
async fn a_worker_whose_agent_is_logged_out_is_benched_and_none_of_20_tasks_fails() {
    let settings = format!("{IMPLEMENT_ONLY}limits.tries = 1\nagent = {{ output = 'claude', env = ['LOGGED_IN'] }}");
    let mut world = World::start(&settings).await;
    let logged_out = r#"{"type":"result","subtype":"success","is_error":true,"terminal_reason":"api_error","api_error_status":401,"result":"Invalid API key"}"#;
    world.agent.on("implement", &format!(r#"[ "$LOGGED_IN" ] || {{ echo '{logged_out}'; exit 1; }}; usual; result 0"#));
    let tasks = world.submit_many(20).await;

    tasks[19].queues("AGENT_UNAVAILABLE").await;
    world.add_worker("second", &[("LOGGED_IN", "yes")]).await;

    let mut unfit = 0;
    for task in &tasks {
        assert_eq!(task.completes().await.worker, "second");
        unfit += task.outcomes("implement").await.iter().filter(|outcome| **outcome == Outcome::Unfit).count();
    }
    assert!((1..=2).contains(&unfit), "at most one job per slot finds it out, not {unfit}");
    assert!(!world.listed_worker("first").await.benches[0].limited);
}
