//! Other programs as clients: grpcurl, Python and an MCP client.

use prost::Message;
use serde_json::{Value, json};

use super::python;
use crate::harness::*;

#[tokio::test]
async fn the_cookbook_runs_as_written_and_calls_every_method() {
    let mut world = World::start("").await;
    world.agent.on_try("implement", 1, r#"[ -z "${DROVER_CANDIDATE:-}" ] || usual"#);
    world.scratch.file("drover.toml", world.agent.settings("approve_plan = true"));
    let page = read(source("docs/cookbook.md"));
    let mut blocks: Vec<&str> = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let descriptors = prost_types::FileDescriptorSet::decode(drover::DESCRIPTOR).unwrap();
    for service in descriptors.file.iter().flat_map(|file| &file.service).filter(|it| it.name() != "LeaseService") {
        for method in &service.method {
            let call = format!("call {}/{}", service.name(), method.name());
            assert!(
                [" ", "\n"].iter().any(|end| blocks.concat().contains(&format!("{call}{end}"))),
                "docs/cookbook.md lacks {call}"
            );
        }
    }
    let bash = |script: String| {
        let mut bash = world.scratch.command("bash");
        bash.args(["-euo", "pipefail", "-c", &script]).env("DROVER_TOKEN", world.server.token("admin"));
        Process::start(&world.scratch, bash.env("ADDRESS", world.server.address()).env("REPO", world.origin.url()))
    };

    let endless = blocks.pop().unwrap();
    let printed = bash(blocks.concat()).ends().await.ok();
    let printed_in_turn =
        ["SERVING", "Plan 4: write work.txt.", "NO_CHANGE\n", "TASK_STATE_COMPLETE\n", "task_cancelled", "#login="];
    printed_in_turn
        .into_iter()
        .fold(printed.as_str(), |rest, part| rest.split_once(part).unwrap_or_else(|| panic!("{part}: {printed}")).1);
    let directives = world.task("1").events_of("directive").await;
    let directives: Vec<_> = directives.iter().map(|event| event.details["directive"].as_str()).collect();
    assert_eq!(directives.join(" "), "reply refine replan pause resume approve retry restart cancel");
    for (line, part) in endless.lines().zip(["task_created", "resume"]) {
        bash(format!("{}{line}", blocks[0])).prints(part).await;
    }
    world.workers[0].process.ends().await.ok();
}

#[tokio::test]
async fn the_python_example_follows_a_task_across_a_restart_of_the_server() {
    let mut world = World::start(QUICK).await;
    let protos = std::fs::read_dir(source("proto/drover/v1")).unwrap().map(|file| file.unwrap().path());
    let mut generate = python(&world.scratch);
    generate
        .args(["-m", "grpc_tools.protoc", "--python_out", ".", "--grpc_python_out", ".", "-I"])
        .arg(source("proto"));
    Output::of(&world.scratch, generate.args(protos)).await.ok();
    let (url, token, scratch) = (world.server.url.clone(), world.server.token("admin"), world.scratch.clone());
    let submit = |project: &str| {
        let mut example = python(&scratch);
        example.arg(source("examples/python/submit.py")).args([project, "Do the work"]).env("PYTHONPATH", ".");
        Process::start(&scratch, example.env("DROVER_SERVER", &url).env("DROVER_TOKEN", &token))
    };

    world.agent.on("implement", "gate working; usual");
    let mut example = submit("demo");
    example.prints("job_started").await;
    world.server.restart().await;
    world.agent.open("working");
    let (printed, task) = (example.ends().await.ok(), world.task("1").get().await);
    let sequences: Vec<i32> = printed.lines().filter_map(|line| line.split(' ').next()?.parse().ok()).collect();
    assert_eq!(sequences, Vec::from_iter(1..=task.last_event));
    assert!(printed.ends_with(&format!("Delivered: {}\n", task.branch)), "{printed}");
    submit("nothing").ends().await.refused(&["NOT_FOUND", "drover project list"]);
}

/// Makes these calls through the MCP SDK's client. Gives the tools, and each call's answer.
async fn assistant(world: &World, token: &[&str], calls: Value) -> (Value, Vec<Result<String, String>>) {
    let token = world.cli.run(&[&["token", "create"], token].concat()).await.ok();
    let mut node = world.scratch.command(which::which("node").expect("node is missing; run scripts/test"));
    node.arg(source("tests/harness/mcp_client.mjs")).args([env!("CARGO_BIN_EXE_drover"), &calls.to_string()]);
    let told =
        Output::of(&world.scratch, node.env("DROVER_SERVER", &world.server.url).env("DROVER_TOKEN", token)).await;
    let told = told.exits(0).json();
    let answers = told["answers"].as_array().unwrap().iter().map(|answer| {
        let text = answer["content"][0]["text"].as_str().unwrap().to_owned();
        if answer["isError"] == true { Err(text) } else { Ok(text) }
    });
    (told["tools"].clone(), answers.collect())
}

#[tokio::test]
async fn an_assistant_submits_inspects_and_steers_within_its_tokens_role() {
    let world = World::start("approve_plan = true\nphases = ['plan', 'implement', 'verify', 'deliver']").await;
    world.agent.on("implement", "seq 20000 | tee work.txt");
    let (task, submit) = (json!({"id": "1"}), json!({"project": "demo", "title": "Do the work", "key": "once"}));
    let calls = json!([
        ["list_projects", {}],
        ["submit_task", submit],
        ["submit_task", submit],
        ["wait_task", task],
        ["list_tasks", {"needs_person": true, "states": ["waiting"]}],
        ["direct_task", {"id": 1, "directive": "reply", "text": "Make it shorter."}],
        ["wait_task", task],
        ["read_artefact", {"id": "1", "name": "plan/plan.md"}],
        ["direct_task", {"id": "1", "directive": "approve", "approval_digest": "an old one"}],
        ["direct_task", {"id": "1", "directive": "approve"}],
        ["wait_task", task],
        ["read_log", task],
        ["list_events", task],
        ["read_artefact", {"id": "1", "name": "change.diff"}],
        ["read_artefact", {"id": "1", "name": "change.diff", "offset": 98_304}],
        ["read_artefact", {"id": "1", "name": "notes.md"}],
        ["direct_task", {"id": "1", "directive": "pause"}],
        ["direct_task", {"id": "1", "directive": "merge"}],
        ["list_jobs", task],
        ["read_prompt", {"id": 1, "phase": "plan"}],
        ["get_usage", {"since": "1d", "by": "phase"}],
        ["get_usage", {"since": "yesterday"}],
    ]);
    let expected: [Result<_, _>; 22] = [
        Ok(r#""name":"demo""#),
        Ok(r#""author":"ann""#),
        Ok(r#""id":"1""#),
        Ok("AWAITING_APPROVAL"),
        Ok("Do the work"),
        Ok(r#""pendingReplies":1"#),
        Ok("AWAITING_APPROVAL"),
        Ok("Plan 2"),
        Err("not what awaits approval now"),
        Ok(r#""currentPhase":"implement""#),
        Ok("TASK_STATE_COMPLETE"),
        Ok("20000\n"),
        Ok("Make it shorter."),
        Ok("offset 49152.]"),
        Ok("+20000\n"),
        Err("plan/plan.md"),
        Err("restart"),
        Err("cancel"),
        Ok(r#""phase":"deliver""#),
        Ok("Make it shorter."),
        Ok(r#""group":"plan","jobCount":2"#),
        Err("like 7d"),
    ];
    let holds = |answers: Vec<Result<String, String>>, expected: &[Result<&str, &str>]| {
        assert_eq!(answers.len(), expected.len());
        for pair in answers.iter().zip(expected) {
            let ((Ok(text), Ok(part)) | (Err(text), Err(part))) = pair else { panic!("{pair:?}") };
            assert_has(text, &[part]);
            assert!(text.len() < 50_000);
        }
    };
    let (tools, answers) = assistant(&world, &["ann", "--role", "operator"], calls).await;
    holds(answers, &expected);
    let mut writers = tools.as_array().unwrap().clone();
    writers.retain(|tool| tool["annotations"]["readOnlyHint"] != true);
    assert_eq!(writers.iter().map(|tool| &tool["name"]).collect::<Vec<_>>(), ["direct_task", "submit_task"]);
    let manual = read(source("docs/mcp.md"));
    tools.as_array().unwrap().iter().for_each(|tool| assert_has(&manual, &[tool["name"].as_str().unwrap()]));

    world.agent.on("plan", "gate never");
    world.submit().await;
    let later = json!({"project": "demo", "title": "Later", "after": [2]});
    let calls = json!([["submit_task", later], ["direct_task", {"id": 3, "directive": "proceed"}]]);
    let (_, answers) = assistant(&world, &["cy", "--role", "operator"], calls).await;
    holds(answers, &[Ok("AWAITING_DEPENDENCY"), Ok("TASK_STATE_QUEUED")]);

    world.cli.run(&["campaign", "start", "spring", "Clean up", "--project", "demo"]).await.ok();
    let restart = json!({"id": "1", "directive": "restart"});
    let calls = json!([["get_task", task], ["list_campaigns", {}], ["submit_task", submit], ["direct_task", restart]]);
    let (_, answers) = assistant(&world, &["bob", "--role", "viewer"], calls).await;
    holds(answers, &[Ok("TASK_STATE_COMPLETE"), Ok("spring"), Err("operator"), Err("operator")]);
    world.cli.run(&["mcp"]).await.refused(&["no MCP client"]);
}

#[tokio::test]
async fn an_assistant_is_told_to_start_the_system_and_keeps_nobody_from_doing_so() {
    let (scratch, calls) = (Scratch::new(), json!([["list_projects", {}]]));
    let mut node = scratch.command(which::which("node").unwrap());
    node.arg(source("tests/harness/mcp_client.mjs")).args([env!("CARGO_BIN_EXE_drover"), &calls.to_string()]);

    let told = Output::of(&scratch, &mut node).await.exits(0).json();

    assert_has(told["answers"][0]["content"][0]["text"].as_str().unwrap(), &["no `up` runs", "drover up"]);
    assert!(!scratch.path("home/.local/share/drover").exists());
}
