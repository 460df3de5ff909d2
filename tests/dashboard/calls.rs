//! Changed tasks, statistics and a log's tail, over gRPC; and what a cookie may do.

use drover::v1::*;
use tonic::{Code, Streaming};

use crate::harness::{Api, IMPLEMENT_ONLY, QUICK, World, assert_has, forge::http_client, refusal, within_patience};

async fn changes(api: &Api, resume_token: &str) -> Result<Streaming<TaskChange>, tonic::Status> {
    let request = StreamTasksRequest { project: "demo".into(), resume_token: resume_token.into() };
    Ok(api.tasks().stream_tasks(request).await?.into_inner())
}

/// The next change of a task for which `holds`, and the ids of all tasks that came until then.
async fn read_until(stream: &mut Streaming<TaskChange>, holds: impl Fn(&Task) -> bool) -> (String, Vec<String>) {
    let mut ids = Vec::new();
    loop {
        let change = within_patience("the change comes", stream.message()).await.unwrap().unwrap();
        ids.extend(change.task.iter().map(|task| task.id.clone()));
        if change.task.as_ref().is_some_and(&holds) {
            return (change.resume_token, ids);
        }
    }
}

#[tokio::test]
async fn changed_tasks_are_streamed_and_resumed_after_a_restart() {
    let mut world = World::without_workers(IMPLEMENT_ONLY).await;
    world.cli.run(&["project", "add", "other", "--repo", world.origin.url()]).await.ok();
    let earlier = world.submit().await;
    let mut stream = changes(&world.api, "").await.unwrap();
    world.cli.run(&["submit", "--project", "other", "Elsewhere"]).await.ok();
    let later = world.submit().await;
    let (token, ids) = read_until(&mut stream, |task| task.id == later.id).await;
    assert_eq!(ids, std::slice::from_ref(&later.id), "neither an earlier change nor another project's");

    drop(stream);
    earlier.direct("pause", &[]).await;
    // As if the follower had been away for an hour since.
    world.database.sql("UPDATE tasks SET change_time = change_time - interval '1 hour'").await;
    let token = (token.parse::<i64>().unwrap() - 3_600_000_000).to_string();
    world.server.restart().await;
    let api = world.server.api(&world.server.token("admin")).await;
    let mut stream = changes(&api, &token).await.unwrap();
    read_until(&mut stream, |task| task.id == earlier.id && task.state() == TaskState::Paused).await;
    later.direct("cancel", &[]).await;
    read_until(&mut stream, |task| task.id == later.id && task.state() == TaskState::Cancelled).await;

    for token in ["yesterday", "-1", "9223372036854775807"] {
        let message = refusal(changes(&api, token).await, Code::InvalidArgument, "INVALID_ARGUMENT");
        assert_has(&message, &["resume_token"]);
    }
}

#[tokio::test]
async fn statistics_add_up_and_a_tail_begins_with_a_whole_line() {
    let world = World::start(QUICK).await;
    world.agent.on("implement", "seq -f 'räksmörgås %.0f' 500; usual");
    let done = world.submit().await;
    done.completes().await;
    world.agent.on("implement", "true");
    let idle = world.submit().await;
    idle.blocks("NO_CHANGE").await;
    idle.direct("cancel", &[]).await;

    let stats = async |project: &str, seconds| {
        let start_time = Some(prost_types::Timestamp { seconds, nanos: 0 });
        let request = GetStatsRequest { project: project.into(), start_time };
        world.api.tasks().get_stats(request).await.map(tonic::Response::into_inner)
    };
    let Stats { phases, days, blocks } = stats("demo", 0).await.unwrap();
    let sum = |count: fn(&DayEnds) -> i32| days.iter().map(count).sum::<i32>();
    assert_eq!([sum(|day| day.completed), sum(|day| day.cancelled), sum(|day| day.pulls)], [1, 1, 0]);
    assert_eq!(blocks, [BlockCount { code: "NO_CHANGE".into(), count: 1 }]);
    assert_eq!((phases[0].phase.as_str(), phases[0].job_count), ("implement", 2));
    assert!(phases.iter().all(|it| 0.0 < it.median_seconds && it.median_seconds <= it.p90_seconds), "{phases:?}");
    assert_eq!(stats("", jiff::Timestamp::now().as_second() + 3600).await.unwrap(), Stats::default());
    refusal(stats("unknown", 0).await, Code::NotFound, "NOT_FOUND");

    let whole = done.log().await;
    for tail_bytes in (5000..5060).chain([1, i64::MAX]) {
        let request = StreamLogRequest { task_id: done.id.clone(), tail_bytes, ..Default::default() };
        let (mut stream, mut tail) = (world.api.tasks().stream_log(request).await.unwrap().into_inner(), String::new());
        while let Some(chunk) = stream.message().await.unwrap() {
            tail += &chunk.text;
        }
        let mut starts = [0].into_iter().chain(whole.match_indices('\n').map(|(at, _)| at + 1));
        let start = starts.find(|start| (whole.len() - start) as i64 <= tail_bytes).unwrap();
        assert_eq!(tail, whole[start..], "the last {tail_bytes} bytes");
    }
}

#[tokio::test]
async fn a_cookie_cannot_renew_itself_and_a_stranger_is_not_read_at_length() {
    let world = World::without_workers("").await;
    let post = |path: &str| http_client().post(format!("{}{path}", world.server.url)).header("x-drover-dashboard", "1");
    let token = serde_json::json!({"token": world.server.token("admin")}).to_string();
    let login = post("/login").body(token.clone()).send().await.unwrap();
    let cookie = login.headers()["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let status = async |method: &str| {
        let call = post(&format!("/dashboard/TokenService/{method}")).header("cookie", cookie).body("{}");
        call.send().await.unwrap().status()
    };

    assert_eq!(status("ListTokens").await, 200);
    assert_eq!(status("CreateLogin").await, 404);
    assert_eq!(post("/login").body(token + &" ".repeat(5000)).send().await.unwrap().status(), 413);
}
