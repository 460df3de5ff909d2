//! Roles, tokens' limits and the audit trail.

use std::collections::BTreeMap;

use drover::{client, limits, v1::*};
use prost::Message;
use tonic::{Code, Request};

use crate::harness::{Worker, *};

/// The roles that may call each method. A new method fails the test until it stands here.
const ALLOWED: [(&str, &str); 4] = [
    (
        "viewer operator admin",
        "GetTask ListTasks WaitTask ListEvents StreamEvents ListJobs StreamLog GetArtefact GetPrompt GetUsage
         StreamTasks GetStats GetCampaign ListCampaigns GetSchedule GetCronTimes ListSchedules GetProject ListProjects ListWorkers CreateLogin",
    ),
    (
        "operator admin",
        "CreateTask ApproveTask ReplyTask RetryTask RefineTask ReplanTask RestartTask PauseTask ResumeTask CancelTask
         ProceedTask PickTask DirectTasks CreateCampaign CreateSchedule ResumeSchedule DeleteSchedule CheckProject
         PauseProject ResumeProject DrainWorker DownloadWork TakeOverTask HandBackTask",
    ),
    ("admin", "CreateProject UpdateProject ValidateProjectSettings FollowProjectSettings SmokeTestProject DeleteProject CreateToken ListTokens RevokeToken ListAuditEntries"),
    ("worker", "Work AppendLog UploadCheckpoint DownloadCheckpoint GetCredential GetFile ReportSettings"),
];

async fn token(world: &World, name: &str, args: &[&str]) -> String {
    world.cli.run(&[&["token", "create", name], args].concat()).await.ok().trim().to_owned()
}

/// Sends an empty request, and gives the reason if it is turned away for its token.
async fn turned_away(world: &World, token: &str, path: &str) -> Option<String> {
    let mut grpc = tonic::client::Grpc::new(world.server.connect(token).await);
    grpc.ready().await.unwrap();
    let codec = tonic_prost::ProstCodec::<(), ()>::default();
    let status = grpc.server_streaming(Request::new(()), path.parse().unwrap(), codec).await.err()?;
    assert_ne!(status.code(), Code::Unimplemented, "{path}");
    matches!(status.code(), Code::PermissionDenied | Code::Unauthenticated).then(|| client::reason(&status))
}

#[tokio::test]
async fn every_method_of_the_api_takes_exactly_its_roles() {
    let world = World::without_workers(QUICK).await;
    let mut tokens = BTreeMap::new();
    for role in ["admin", "operator", "viewer", "worker"] {
        tokens.insert(role, token(&world, &format!("a-{role}"), &["--role", role]).await);
    }
    let files = prost_types::FileDescriptorSet::decode(drover::DESCRIPTOR).unwrap().file;
    let mut walked = 0;
    for service in files.iter().flat_map(|file| &file.service) {
        for method in service.method.iter().map(|method| method.name()) {
            let rule = ALLOWED.iter().find(|(_, methods)| methods.split_whitespace().any(|listed| listed == method));
            let (roles, _) = rule.unwrap_or_else(|| panic!("decide who may call {method}"));
            let path = format!("/drover.v1.{}/{method}", service.name());
            assert_eq!(turned_away(&world, "wrong", &path).await.as_deref(), Some("TOKEN_INVALID"), "{path}");
            for (role, token) in &tokens {
                let expected = (!roles.contains(role)).then_some("ROLE_FORBIDS");
                assert_eq!(turned_away(&world, token, &path).await.as_deref(), expected, "{role} calling {path}");
            }
            walked += 1;
        }
    }
    assert_eq!(walked, ALLOWED.iter().flat_map(|(_, methods)| methods.split_whitespace()).count());
}

#[tokio::test]
async fn a_token_limited_to_a_project_meets_no_other() {
    let world = World::without_workers(QUICK).await;
    let settings = world.scratch.file("other.toml", world.agent.settings(QUICK));
    world.cli.run(&["project", "add", "other", "--repo", world.origin.url(), "--config", &settings]).await.ok();
    let hidden = world.submit().await;
    let cli =
        world.cli.with("DROVER_TOKEN", &token(&world, "ann", &["--role", "operator", "--project", "other"]).await);
    let own = world.task(cli.run(&["submit", "--project", "other", "Mine"]).await.ok().trim());

    for command in ["show", "events", "jobs", "logs", "diff", "wait", "cancel"] {
        cli.run(&[command, &hidden.id]).await.refused(&["there is no task"]);
    }
    for command in ["checkout", "takeover", "handback"] {
        cli.run(&[command, &hidden.id, "folder"]).await.refused(&["there is no task"]);
    }
    for args in
        [&["submit", "--project", "demo", "Theirs"][..], &["project", "pause", "demo"], &["usage", "--project", "demo"]]
    {
        cli.run(args).await.refused(&["there is no project 'demo'"]);
    }
    cli.run(&["worker", "drain", "any"]).await.refused(&["limited to some projects"]);
    assert_eq!(cli.run(&["list", "--json"]).await.json_lines().len(), 1);
    assert_eq!(cli.run(&["project", "list", "--json"]).await.json_lines().len(), 1);
    cli.run(&["pause", "--all"]).await.ok();
    assert_eq!((hidden.get().await.state(), own.get().await.state()), (TaskState::Queued, TaskState::Paused));
    own.direct("resume", &[]).await;

    let file =
        world.scratch.file("limited.token", token(&world, "hosts", &["--role", "worker", "--project", "other"]).await);
    let _worker = Worker::start(&world.scratch, &world.server, "limited", &[("DROVER_TOKEN_FILE", &file)]).await;
    own.completes().await;
    hidden.queues("NO_WORKER").await;
    assert_eq!(hidden.route().await, "");
    world
        .cli
        .run(&["token", "create", "boss", "--role", "admin", "--project", "other"])
        .await
        .refused(&["cannot be limited"]);
}

#[tokio::test]
async fn revoking_a_token_ends_its_streams_on_every_replica() {
    let world = World::without_workers(QUICK).await;
    let replica = world.replica("replica", "60s").await;
    let task = world.submit().await;
    let api = replica.api(&token(&world, "ann", &["--role", "viewer"]).await).await;
    let request = StreamEventsRequest { task_id: task.id.clone(), after_sequence: 1 };
    let mut events = api.tasks().stream_events(request).await.unwrap().into_inner();
    world.cli.run(&["token", "revoke", "ann"]).await.ok();
    refusal(within_patience("the stream ends", events.message()).await, Code::Unauthenticated, "TOKEN_INVALID");

    task.direct("cancel", &[]).await;
    let _worker = FakeWorker::join(&world.server, "fake").await;
    world.cli.run(&["token", "revoke", "worker"]).await.ok();
    eventually("the worker is cut off", async || world.listed_worker("fake").await.state() == WorkerState::Offline)
        .await;
}

#[tokio::test]
async fn a_token_expires() {
    let world = World::without_workers(QUICK).await;
    let lasting = token(&world, "lasting", &["--role", "viewer", "--expires", "30d"]).await;
    let brief = token(&world, "brief", &["--role", "viewer", "--expires", "1s"]).await;
    let path = "/drover.v1.TaskService/ListTasks";
    assert_eq!(found("it expires", async || turned_away(&world, &brief, path).await).await, "TOKEN_INVALID");
    assert_eq!(turned_away(&world, &lasting, path).await, None);
    let listed = world.cli.run(&["token", "list", "--json"]).await.json_lines();
    assert!(listed.iter().all(|token| token.get("secret").is_none()));
    assert_eq!(listed.iter().filter(|token| token.get("expireTime").is_some()).count(), 2);
}

#[tokio::test]
async fn a_token_has_only_so_many_streams() {
    let world = World::without_workers(QUICK).await;
    let request = StreamEventsRequest { task_id: world.submit().await.id, after_sequence: 1 };
    let secret = token(&world, "ann", &["--role", "viewer"]).await;
    let (mut api, mut streams) = (world.server.api(&secret).await, Vec::new());
    for nth in 1..=limits::STREAMS_PER_TOKEN {
        streams.push(api.tasks().stream_events(request.clone()).await.unwrap());
        // One connection carries only so many.
        if nth % 100 == 0 {
            api = world.server.api(&secret).await;
        }
    }
    refusal(api.tasks().stream_events(request.clone()).await, Code::ResourceExhausted, "TOO_MANY_STREAMS");
    world.api.tasks().stream_events(request.clone()).await.unwrap();
    streams.pop();
    eventually("there is room again", async || api.tasks().stream_events(request.clone()).await.is_ok()).await;
}

#[tokio::test]
async fn the_audit_trail_holds_changes_and_refusals_but_no_reads() {
    let world = World::without_workers(QUICK).await;
    let cli = world.cli.with("DROVER_TOKEN", &token(&world, "ann", &["--role", "operator"]).await);
    cli.run(&["submit", "--project", "demo", "Do it"]).await.ok();
    cli.run(&["show", "1"]).await.ok();
    cli.run(&["retry", "1"]).await.exits(1);
    cli.run(&["token", "list"]).await.exits(1);

    let entries = world.cli.run(&["audit", "--json"]).await.json_lines();
    let line = |entry: &serde_json::Value| {
        ["token", "method", "subject", "outcome"].map(|key| entry[key].as_str().unwrap_or("-")).join("|")
    };
    assert_eq!(
        entries.iter().rev().map(line).collect::<Vec<_>>(),
        [
            "admin|CreateProject|project demo|OK",
            "admin|CreateToken|token ann|OK",
            "ann|CreateTask|task 1|OK",
            "ann|RetryTask|task 1|DIRECTIVE_NOT_ALLOWED",
            "ann|ListTokens|-|ROLE_FORBIDS",
        ]
    );
    assert_eq!(entries[0]["address"], "127.0.0.1");
    assert_eq!(world.cli.run(&["audit", "--json", "--author", "admin"]).await.json_lines().len(), 2);
}
