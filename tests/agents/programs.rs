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

#[tokio::test]
async fn a_command_may_print_codexs_events() {
    let world = World::start(&format!("{IMPLEMENT_ONLY}agent.output = 'codex'")).await;
    let script = r#"usual
        echo '{"type":"item.completed","item":{"type":"agent_message","text":"All done."}}'
        echo '{"type":"turn.completed","usage":{"input_tokens":70,"output_tokens":7}}'"#;
    world.agent.on("implement", script);

    let task = world.submit().await;

    assert_eq!(task.completes().await.cost_usd, None);
    assert_eq!(task.jobs().await[0].usage.unwrap().output_tokens, Some(7));
    assert_has(&task.log().await, &[" - implement - [text] All done.\n"]);
}

#[tokio::test]
async fn run_and_doctor_know_whether_codex_has_a_login() {
    let scratch = Scratch::new();
    let repo = Repo::new(&scratch, "repo");
    repo.commit(&[("drover.toml", "agent.kind = 'codex'")]);
    let cli = Cli::new(&scratch).inside(&repo.path);

    cli.run(&["run", "Task"]).await.refused(&["codex login", "CODEX_API_KEY"]);
    cli.run(&["doctor"]).await.refused(&["codex login"]);
    assert_has(&cli.with("CODEX_API_KEY", "dummy").run(&["doctor"]).await.ok(), &["codex"]);
    scratch.file("home/.codex/config.toml", "model_provider = 'ours'");
    cli.run(&["doctor"]).await.ok();

    repo.commit(&[("drover.toml", "agent.kind = 'acp'")]);
    cli.run(&["run", "Task"]).await.refused(&["name the program"]);
}

#[tokio::test]
async fn an_acp_program_that_hangs_or_breaks_the_protocol_fails_its_own_task_alone() {
    let mut world = World::without_workers("").await;
    let script = r#"
        answer() { read -r _; echo '{"jsonrpc":"2.0","id":'"$1"',"result":'"$2"'}'; }
        open() { answer 1 '{"protocolVersion":1}'; answer 2 '{"sessionId":"s"}'; }
        case $DROVER_TASK_ID in
          1) while :; do echo 'Type your question'; sleep 0.2; done ;;
          2) open; exec sleep 600 ;;
          3) answer 1 '{"protocolVersion":7}'; exec sleep 600 ;;
          4) answer 1 '{"protocolVersion":1}'; answer 2 '{"session":5}' ;;
          5) open; answer 99 '{"stopReason":"end_turn"}' ;;
          6) echo 'unknown option' >&2 ;;
          7) open; echo done >work.txt; answer 3 '{"stopReason":"end_turn"}'; read -r _ ;;
        esac"#;
    let agent = format!("agent = {{ kind = 'acp', command = ['sh', '{}'] }}", world.scratch.file("acp.sh", script));
    world.configure(&format!("{QUICK}{agent}\nlimits = {{ tries = 1, stall_timeout = '3s' }}")).await;
    world.add_worker("first", &[("DROVER_SLOTS", "7")]).await;

    let tasks = world.submit_many(7).await;

    assert_eq!(tasks[6].delivers("work.txt").await, "done");
    assert_lacks(&tasks[6].log().await, "Warning");
    let messages: [&[&str]; 6] = [
        &["did not answer `initialize` within 3s", "ACP mode", "Type your question"],
        &["stalled", "limits.stall_timeout"],
        &["broke the Agent Client Protocol", "version 7"],
        &["broke the Agent Client Protocol", "`session/new`", "sessionId"],
        &["broke the Agent Client Protocol", "the id 99"],
        &["exited with code 0 before its turn had ended", "unknown option"],
    ];
    for (task, parts) in tasks.iter().zip(messages) {
        assert_has(&task.blocks("TRIES_SPENT").await, parts);
    }
    assert!(world.listed_worker("first").await.benches.is_empty());
}
