//! `agent-runner.log`, the raw files, and the same lines from the server.

use drover::{
    settings::Settings,
    text::log_entry,
    v1::{LogPosition, StreamLogRequest},
};

use crate::harness::*;

const RUNNER_LOG: &str = "meta/agent-runner.log";

/// The lines without their times, which must all have the right form.
fn entries(log: &str) -> Vec<&str> {
    let entries = log.lines().map(|line| {
        let (time, entry) = line.split_once(" - ").unwrap_or_else(|| panic!("no prefix: {line:?}"));
        assert_eq!(time.replace(|c: char| c.is_ascii_digit(), "0"), "0000-00-00 00:00:00");
        entry
    });
    entries.collect()
}

#[tokio::test]
async fn the_log_has_a_header_a_line_per_event_and_a_footer() {
    let world = World::start(&format!("{IMPLEMENT_ONLY}agent.output = 'claude'")).await;
    let raw = r#"{"message":{"content":[{"type":"text","text":"The parser\ndrops it."}]},"type":"assistant"}
{"type":"assistant","message":{"content":[{"type":"tool_use","name":"Edit","input":{"file_path":"src/date.rs"}}]}}
{"type":"text","text":"At top level."}
{"type":"tool_use","name":"Bash","input":{"command":"ls"}}
No JSON {
"#;
    let events = world.scratch.file("events", raw);
    world.agent.on("implement", &format!("cat {events}; echo 'warning: something' >&2; usual; result 0"));

    let task = world.submit().await;
    task.completes().await;

    let file = |name| read(world.workers[0].path(&task, name));
    let log = file(RUNNER_LOG);
    let (stderr, rest): (Vec<_>, Vec<_>) = entries(&log).into_iter().partition(|entry| entry.contains("stderr:"));
    let expected = [
        "implement - Starting command invocation",
        "implement - [text] The parser",
        "implement - drops it.",
        "implement - [tool:Edit] src/date.rs",
        "implement - [text] At top level.",
        "implement - [tool:Bash] ls",
        "implement - No JSON {",
    ];
    assert!(rest.windows(expected.len()).any(|window| window == expected), "{log}");
    assert_eq!(stderr, ["implement - stderr: warning: something"]);
    assert_eq!(entries(&log).last(), Some(&"implement - Completed with exit code 0"));
    assert!(file("meta/ai-output.jsonl").starts_with(raw));
    assert_eq!(file("meta/ai-stderr.log"), "warning: something\n");
}

#[tokio::test]
async fn times_are_in_central_europe_unless_the_project_names_a_zone() {
    let world = World::start("").await;
    for (setting, rule) in [("", "CET-1CEST,M3.5.0,M10.5.0/3"), ("log.timezone = 'Asia/Kolkata'", "IST-5:30")] {
        world.configure(&format!("{IMPLEMENT_ONLY}{setting}")).await;
        let task = world.submit().await;
        let done = task.completes().await;

        let log = task.log().await;
        let mut date = world.scratch.command("date");
        let read_as_that_zone = Output::of(&world.scratch, date.env("TZ", rule).args(["+%s", "-d", &log[..19]])).await;
        let seconds: i64 = read_as_that_zone.ok().trim().parse().unwrap();
        assert!((done.create_time.unwrap().seconds..=done.end_time.unwrap().seconds).contains(&seconds), "{log}");
    }
}

#[test]
fn times_are_right_on_both_sides_of_a_clock_change() {
    let zone = jiff::tz::TimeZone::get(&Settings::default().log.timezone).unwrap();
    for (instant, shown) in [
        ("2026-03-29T00:59:59Z", "2026-03-29 01:59:59"),
        ("2026-03-29T01:00:00Z", "2026-03-29 03:00:00"),
        ("2026-10-25T00:59:59Z", "2026-10-25 02:59:59"),
        ("2026-10-25T01:00:00Z", "2026-10-25 02:00:00"),
    ] {
        let time = instant.parse::<jiff::Timestamp>().unwrap().to_zoned_datetime(zone.clone());
        assert_eq!(log_entry(&time, "plan", "Text"), format!("{shown} - plan - Text\n"));
    }
}

#[tokio::test]
async fn a_follower_sees_lines_as_they_come_and_ends_with_the_workers_file() {
    let world = World::start("checks = ['echo checking']").await;
    world.agent.on_try("plan", 1, "exit 3");
    world.agent.on("implement", "echo 'Half way'; gate working; seq 5000; usual");
    let task = world.submit().await;

    let mut follower = world.cli.start(&["logs", &task.id, "--follow"]);
    follower.prints("Half way").await;
    world.agent.open("working");

    let followed = follower.ends().await.ok();
    assert_eq!(followed, read(world.workers[0].path(&task, RUNNER_LOG)));
    assert_eq!(followed, task.log().await);
    let mut phases: Vec<_> = entries(&followed).iter().map(|entry| entry.split_once(" - ").unwrap().0).collect();
    phases.dedup();
    assert_eq!(phases, ["refine", "plan", "implement", "verify", "review", "deliver"]);
    assert_has(&followed, &["exit code 3", " - implement - 5000\n", "checking"]);
}

#[tokio::test]
async fn lines_are_stored_by_offset_and_a_reader_resumes_where_it_was() {
    let world = World::without_workers("").await;
    let mut worker = FakeWorker::join(&world.server, "fake").await;
    let task = world.submit().await;
    let lease = worker.lease().await;
    let read_from = async |start: Option<LogPosition>| {
        let request = StreamLogRequest { task_id: task.id.clone(), follow: false, start, tail_bytes: 0 };
        world.api.tasks().stream_log(request).await.unwrap().into_inner().message().await.unwrap().unwrap()
    };

    assert_eq!(worker.append_log(&lease, 0, "one\n").await.unwrap(), 4);
    let first = read_from(None).await;
    assert_eq!(worker.append_log(&lease, 0, "one\n").await.unwrap(), 4, "a repeat");
    assert_eq!(worker.append_log(&lease, 8, "three\n").await.unwrap(), 4, "a gap");
    assert_eq!(worker.append_log(&lease, 4, "two\n").await.unwrap(), 8);

    assert_eq!(read_from(first.next).await.text, "two\n");
    assert_eq!(task.log().await, "one\ntwo\n");
}

#[tokio::test]
async fn lines_whose_commit_fails_are_not_acknowledged() {
    let world = World::without_workers("").await;
    let mut worker = FakeWorker::join(&world.server, "fake").await;
    world.submit().await;
    let lease = worker.lease().await;
    let fail_at_commit = "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RAISE disk_full; END';
        CREATE CONSTRAINT TRIGGER fail AFTER INSERT ON log_chunks INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION fail()";
    world.database.sql(fail_at_commit).await;

    refusal(worker.append_log(&lease, 0, "one\n").await, tonic::Code::Unavailable, "DATABASE_UNAVAILABLE");
}

#[tokio::test]
async fn of_a_million_lines_a_follower_that_reconnects_misses_none_while_another_never_reads() {
    let world = World::start(IMPLEMENT_ONLY).await;
    world.agent.on("implement", "seq 1000000; usual");
    let task = world.submit().await;
    let follow = async |start: Option<LogPosition>| {
        let request = StreamLogRequest { task_id: task.id.clone(), follow: true, start, tail_bytes: 0 };
        let api = world.server.api(&world.server.token("admin")).await;
        api.tasks().stream_log(request).await.unwrap().into_inner()
    };
    let _idle = follow(None).await;

    let (mut chunks, mut expected, mut has_reconnected) = (follow(None).await, 1, false);
    while let Some(chunk) = chunks.message().await.unwrap() {
        for number in chunk.text.lines().filter_map(|line| line.rsplit(' ').next()?.parse::<u32>().ok()) {
            assert!(number == expected || number == 0, "{number} after {}", expected - 1);
            expected += u32::from(number != 0);
        }
        if expected > 500_000 && !std::mem::replace(&mut has_reconnected, true) {
            chunks = follow(chunk.next).await;
        }
    }
    assert_eq!(expected, 1_000_001);
}

#[tokio::test]
async fn the_server_ends_the_log_of_a_revoked_job() {
    let world = World::start(IMPLEMENT_ONLY).await;
    world.agent.on("implement", "while :; do echo busy; sleep 0.02; done");
    let task = world.submit().await;
    let mut follower = world.cli.start(&["logs", &task.id, "--follow"]);
    follower.prints("busy").await;

    task.direct("cancel", &[]).await;

    let followed = follower.ends().await.ok();
    assert!(entries(&followed).last().unwrap().starts_with("implement - Error: "), "{followed}");
    eventually("the worktree is gone", async || !world.workers[0].path(&task, "tree").exists()).await;
    assert_eq!(task.log().await, followed);
    let on_worker = read(world.workers[0].path(&task, RUNNER_LOG));
    assert!(entries(&on_worker).last().unwrap().starts_with("implement - Error: "), "{on_worker}");
}

#[tokio::test]
async fn any_bytes_become_clean_lines() {
    let world = World::start(IMPLEMENT_ONLY).await;
    world.agent.on("implement", r"printf '\033[31mred\033[0m a\000b caf\351\r\nno newline'; usual");

    let task = world.submit().await;
    task.completes().await;

    assert_has(&task.log().await, &[" - red a\u{fffd}b caf\u{fffd}\n", " - no newline\n"]);
    let raw = std::fs::read(world.workers[0].path(&task, "meta/ai-output.jsonl")).unwrap();
    assert!(raw.starts_with(b"\x1b[31mred\x1b[0m a\0b caf\xe9\r\nno newline"));
}

#[tokio::test]
async fn a_secret_is_masked_even_when_it_comes_in_two_parts() {
    let mut world = World::without_workers(&format!("{IMPLEMENT_ONLY}agent.env = ['SERVICE_TOKEN']")).await;
    world.add_worker("first", &[("SERVICE_TOKEN", "first-half-second-half")]).await;
    let script = r#"printf 'key: first-half'; sleep 0.2; echo '-second-half.'; echo "$SERVICE_TOKEN" >&2; usual"#;
    world.agent.on("implement", script);

    let task = world.submit().await;
    task.completes().await;

    let files = [RUNNER_LOG, "meta/ai-output.jsonl", "meta/ai-stderr.log"];
    let everything = files.map(|name| read(world.workers[0].path(&task, name))).concat() + &task.log().await;
    assert_has(&everything, &["key: [masked]."]);
    assert_lacks(&everything, "-half");
}

#[tokio::test]
async fn a_log_that_cannot_be_written_does_not_kill_the_agent() {
    let world = World::start(QUICK).await;
    for name in ["agent-runner.log", "ai-output.jsonl", "ai-stderr.log"] {
        std::fs::create_dir_all(world.workers[0].data.join("tasks/1/meta").join(name)).unwrap();
    }
    world.agent.on("implement", "seq 50000; seq 50000 >&2; usual");

    assert_eq!(world.submit().await.delivers("work.txt").await, "try 1");
}
