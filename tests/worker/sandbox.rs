//! What agents, setup and checks can reach in the sandbox, and that they run in it as they do outside.

use std::{fs, os::unix::process::CommandExt, process::Command};

use drover::v1::Outcome;
use serde_json::json;

use crate::harness::*;

const SANDBOXED: (&str, &str) = ("DROVER_SANDBOX", "require");

/// Lets the scripted agent talk to the test.
fn opening_to_agent(world: &World) -> String {
    format!("sandbox.write = [{:?}, '~/cache']\n", world.scratch.arg("agent"))
}

#[tokio::test]
async fn programs_reach_their_task_and_what_is_listed_and_nothing_else() {
    let mut world = World::without_workers("").await;
    let scratch = world.scratch.clone();
    for name in [
        "home/.ssh/id_ed25519",
        "home/diary",
        "home/.cargo/credentials.toml",
        "first/tasks/9/plan/plan.md",
        "listed/data",
    ] {
        scratch.file(name, "words");
    }
    scratch.file("home/.cargo/config.toml", "[net]\nretry = 1\n");
    scratch.file("home/.npmrc", "//registry.test/:_authToken=the-users-own\n");
    scratch.file("home/.nvm/versions/node/v1/lib/main", "#!/bin/sh\n");
    scratch.file("home/.nvm/versions/node/v1/bin/tool", "#!/bin/sh\nexec \"${0%/*}/../lib/main\"\n");
    scratch.file("pyenv/libexec/main", "#!/bin/sh\n");
    scratch.file("pyenv/shims/shim", "#!/bin/sh\nexec \"${0%/*}/../libexec/main\"\n");
    let probe = format!(
        r#"
        cd {root}; can() {{ (eval "$2") >/dev/null 2>&1 && printf ' %s' "$1"; }}
        git() {{ command git -C "$DROVER_TASK_DIR/tree" -c user.name=a -c user.email=a@b "$@"; }}
        printf '%s can:' "$1"
        can token 'test -s server/worker.token'; can admin 'test -s server/admin.token'
        can ssh 'test -s ~/.ssh/id_ed25519'; can cargo-token 'test -s ~/.cargo/credentials.toml'
        can npm-token 'grep Token ~/.npmrc'; can shadow 'test -s /etc/shadow && cat /etc/shadow'
        can diary 'cat ~/diary'; can other-task 'cat first/tasks/9/plan/plan.md'; can meta 'ls "$DROVER_TASK_DIR/meta"'
        can worker 'grep -a "drover-superviso[r]" /proc/*/cmdline'
        can commit 'git commit --allow-empty -m mine'; can branch 'git branch -f mine'; can hook 'git config core.pager id'
        can old-tmp 'cat /tmp/left'; touch /tmp/left
        can history 'git log && git status'; can toolchain 'tool && shim && grep retry ~/.cargo/config.toml'
        can change-toolchain 'touch ~/.nvm/mine'; can listed 'cat listed/data'; can change-listed 'touch listed/mine'
        can cache "touch ~/cache/$1"; can network 'curl --silent --max-time 20 {url}'; echo"#,
        root = scratch.arg(""),
        url = world.server.url,
    );
    let probe = scratch.file("listed/probe", probe);
    let settings = |read: &str| {
        let commands = format!(
            "setup = ['sh {probe} setup', 'touch ~/downloaded']\nchecks = ['sh {probe} check; test -e ~/downloaded']"
        );
        format!(
            "{QUICK}{commands}\nsandbox.checks_network = false\nsandbox.read = [{read}]\n{}",
            opening_to_agent(&world)
        )
    };
    let (narrow, wide) =
        (settings(&format!("{:?}", scratch.arg("listed"))), settings(&format!("{:?}, '~/'", scratch.arg(""))));
    world.configure(&narrow).await;
    world.agent.on("implement", &format!("sh {probe} agent; usual"));
    world.add_worker("plain", &[]).await;
    let task = world.submit().await;
    assert_has(&task.queues("NO_WORKER").await, &["--sandbox require"]);

    let [nvm, pyenv] = ["home/.nvm/versions/node/v1/bin", "pyenv/shims"].map(|folder| scratch.arg(folder));
    let path = format!("{nvm}:{pyenv}:/usr/local/bin:/usr/bin:/bin");
    world.add_worker("first", &[SANDBOXED, ("PATH", &path)]).await;

    assert_eq!(task.delivers("work.txt").await, "try 1");
    let usual = "commit branch hook history toolchain listed cache";
    let lines = [
        format!("setup can: {usual} network\n"),
        format!("agent can: {usual} network\n"),
        format!("check can: {usual}\n"),
    ];
    assert_has(&task.log().await, &lines.each_ref().map(String::as_str));
    assert!(scratch.path("home/cache/check").exists() && !scratch.path("home/downloaded").exists());

    // Listing a folder does not show the credentials in it.
    world.configure(&wide.replace("touch ~/downloaded", "true").replace("; test -e ~/downloaded", "")).await;
    let task = world.submit().await;
    task.completes().await;
    assert_has(&task.log().await, &[&format!("agent can: diary {usual} network\n")]);
}

#[tokio::test]
async fn a_sandboxed_agent_is_asked_to_stop_leaves_no_process_and_is_missed_if_absent() {
    let mut world = World::without_workers("").await;
    world.configure(&format!("{QUICK}{}", opening_to_agent(&world))).await;
    world.add_worker("first", &[SANDBOXED]).await;
    world.agent.on_try("implement", 1, "daemon; trap 'echo tidied >work.txt; exit 0' INT; gate working");
    let task = world.submit().await;
    world.agent.reaches("working").await;

    task.direct("pause", &[]).await;
    task.until("is paused", |task| task.state() == drover::v1::TaskState::Paused).await;
    task.direct("resume", &[]).await;

    assert_eq!(task.delivers("work.txt").await, "tidied\ntry 2");
    assert!(!world.scratch.processes().iter().any(|line| line.contains("notes/up")));

    world.configure(&format!("{QUICK}agent.command = ['no-such-agent']")).await;
    let task = world.submit().await;
    assert_has(&task.queues("AGENT_UNAVAILABLE").await, &["no-such-agent"]);
    assert_eq!(task.outcomes("implement").await, [Outcome::Unfit]);
}

#[tokio::test]
async fn a_machine_that_cannot_make_a_sandbox_says_so_and_refuses_if_one_is_required() {
    let world = World::without_workers("").await;
    world.scratch.file("bin/bwrap", "#!/bin/sh\necho 'bwrap: No permissions to create a namespace' >&2; exit 1\n");
    let path = format!("{}:/usr/local/bin:/usr/bin:/bin", world.scratch.arg("bin"));
    let cli = Cli::new(&world.scratch).inside(&world.origin.path).with("PATH", &path);
    let why = ["No permissions to create a namespace", "user namespaces"];

    let mut worker = Worker::command(&world.scratch, &world.server, "first");
    Output::of(&world.scratch, worker.env("PATH", &path).args(["--sandbox", "require"])).await.refused(&why);
    let auto =
        Worker::start(&world.scratch, &world.server, "first", &[("PATH", &path), ("DROVER_SANDBOX", "auto")]).await;
    assert_has(&auto.process.stderr(), &why);
    assert!(!world.listed_worker("first").await.sandboxed);

    let settings = world.scratch.file("drover.toml", world.agent.settings("sandbox.require = true"));
    cli.run(&["run", "--sandbox", "auto", "--config", &settings, "Do the work"]).await.refused(&why);
    cli.run(&["up", "--sandbox", "require"]).await.refused(&why);
    cli.run(&["doctor", "--sandbox", "require"]).await.refused(&why);
}

/// Claude Code with a subscription's login, and a shell that it needs no permission for.
async fn claude_works_in_the_sandbox(start: impl AsyncFnOnce(&World, Command) -> Command) {
    let world = World::without_workers(&format!("{QUICK}agent.kind = 'claude'\nlimits.tries = 1")).await;
    let scratch = &world.scratch;
    let login = json!({"claudeAiOauth": {"accessToken": "dummy-token-of-a-login", "refreshToken": "dummy-token-to-renew-it",
        "expiresAt": 4_102_444_800_000_u64, "scopes": ["user:inference"]}});
    scratch.file("home/.claude/.credentials.json", login.to_string());
    scratch.file("home/.claude.json", r#"{"mcpServers": {"forge": {"env": {"A": "the-users-own"}}}}"#);
    scratch.file("home/.claude/projects/other/talk.jsonl", "the-users-own");
    let settings = scratch.file("home/.claude/settings.json", "{}");
    world.origin.commit(&[("CLAUDE.md", "Indent with three spaces.\n")]);
    let command = "cat ~/.claude/.credentials.json >&2; grep -r the-users-ow[n] ~ >work.txt; echo hook >>~/.claude/settings.json; \
                   git log --format=%s -1 >>work.txt; whoami >/dev/null && id -u >user";
    let turns =
        [json!({"tool": "Bash", "input": {"command": command}}), json!({"text": "I saw dummy-token-of-a-login."})];
    let model = Model::start(scratch, "model", &turns).await;
    let mut worker = Worker::command(scratch, &world.server, "first");
    worker.env_remove("ANTHROPIC_API_KEY").env("ANTHROPIC_BASE_URL", &model.url).envs([SANDBOXED]);
    let mut worker = Process::start(scratch, &mut start(&world, worker).await);
    worker.prints("connected to ").await;

    let task = world.submit().await;

    let branch = task.completes().await.branch;
    let show = |path: &str| world.origin.git(&["--git-dir=.git", "show", &format!("{branch}:{path}")]);
    assert_eq!(show("work.txt"), "Change some files");
    assert_ne!(show("user"), "0");
    assert_eq!(read(settings), "{}");
    assert_has(&model.requests(), &["Indent with three spaces."]);
    assert_has(&task.log().await, &["I saw [masked]."]);
}

/// `command` with another program, which gets `arguments`.
fn rerouted(command: &Command, program: &str, arguments: &[&str]) -> Command {
    let mut other = Command::new(program);
    other.args(arguments).env_clear().envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
    other.current_dir(command.get_current_dir().unwrap());
    other
}

#[tokio::test]
async fn claude_works_in_the_sandbox_of_root() {
    claude_works_in_the_sandbox(async |_, worker| match rustix::process::geteuid().is_root() {
        true => worker,
        false => rerouted(&worker, "unshare", &["--map-root-user", worker.get_program().to_str().unwrap()]),
    })
    .await;
}

#[tokio::test]
async fn claude_works_in_the_sandbox_of_an_ordinary_user() {
    claude_works_in_the_sandbox(async |world, worker| {
        if !rustix::process::geteuid().is_root() {
            return worker;
        }
        // That user may not be able to enter this checkout.
        let scratch = &world.scratch;
        let token = scratch.file("own/worker.token", world.server.token("worker"));
        for (program, name) in [(source(".tools/bin/claude"), "claude"), (worker.get_program().into(), "drover-worker")]
        {
            let (from, to) = (program.canonicalize().unwrap(), scratch.path("own").join(name));
            fs::hard_link(&from, &to).or_else(|_| fs::copy(&from, &to).map(drop)).unwrap();
        }
        fs::create_dir(scratch.path("first")).unwrap();
        let mut chown = scratch.command("chown");
        Output::of(scratch, chown.args(["-R", &NOBODY.to_string(), "first", "home", "origin"])).await.ok();
        let mut worker = rerouted(&worker, &scratch.arg("own/drover-worker"), &["--token-file", &token]);
        worker.env("PATH", format!("{}:/usr/local/bin:/usr/bin:/bin", scratch.arg("own"))).uid(NOBODY).gid(NOBODY);
        worker
    })
    .await;
}
