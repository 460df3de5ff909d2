//! What agents, setup and checks can reach in the sandbox, and that they run in it as they do outside.

use std::{fs, os::unix::process::CommandExt, process::Command};

use drover::v1::Outcome;
use serde_json::json;

use crate::harness::{programs::*, *};

/// Lets the scripted agent talk to the test.
fn opening_to_agent(world: &World) -> String {
    format!("sandbox.write = [{:?}, '~/cache']\n", world.scratch.arg("agent"))
}

#[tokio::test]
async fn programs_reach_their_task_and_what_is_listed_and_nothing_else() {
    for mode in SANDBOXES {
        reaches_only_its_own(mode).await;
    }
}

async fn reaches_only_its_own(mode: &str) {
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
        tree=$PWD; cd {root}; can() {{ (eval "$2") >/dev/null 2>&1 && printf ' %s' "$1"; }}
        git() {{ command git -C "$tree" -c user.name=a -c user.email=a@b "$@"; }}
        printf '%s can:' "$1"
        can token 'grep . server/worker.token'; can admin 'grep . server/admin.token'
        can ssh 'grep . home/.ssh/id_ed25519'; can cargo-token 'grep . home/.cargo/credentials.toml'
        can npm-token 'grep Token ~/.npmrc || grep Token home/.npmrc'; can shadow 'test -s /etc/shadow && cat /etc/shadow'
        can diary 'cat home/diary'; can other-task 'cat first/tasks/9/plan/plan.md'; can meta 'cat "$DROVER_TASK_DIR"/meta/*.log'
        can worker 'grep -a "DROVER_TOKEN_FIL[E]" /proc/[0-9]*/environ | grep .'; can signal 'pkill -0 -x drover-worker'
        can commit 'git commit --allow-empty -m mine'; can branch 'git branch -f mine'; can hook 'git config core.pager id'
        can old-tmp 'cat $TMPDIR/left'; touch $TMPDIR/left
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
            "{QUICK}{commands}\nsandbox.checks_network = false\nsandbox.hosts = ['{}']\nsandbox.read = [{read}]\n{}",
            world.server.url.replace("http://", ""),
            opening_to_agent(&world)
        )
    };
    let (narrow, wide) =
        (settings(&format!("{:?}", scratch.arg("listed"))), settings(&format!("{:?}, '~/'", scratch.arg(""))));
    world.configure(&narrow).await;
    world.agent.on("implement", &format!("sh {probe} agent; usual"));
    world.add_worker("plain", &[]).await;
    let task = world.submit().await;
    assert_has(&task.queues("NO_WORKER").await, &["--sandbox auto"]);

    let [nvm, pyenv] = ["home/.nvm/versions/node/v1/bin", "pyenv/shims"].map(|folder| scratch.arg(folder));
    let path = format!("{nvm}:{pyenv}:/usr/local/bin:/usr/bin:/bin");
    world.add_worker("first", &[("DROVER_SANDBOX", mode), ("PATH", &path)]).await;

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
    for mode in SANDBOXES {
        stops_and_leaves_nothing(mode).await;
    }
}

async fn stops_and_leaves_nothing(mode: &str) {
    let mut world = World::without_workers("").await;
    world.configure(&format!("{QUICK}{}", opening_to_agent(&world))).await;
    world.add_worker("first", &[("DROVER_SANDBOX", mode)]).await;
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
async fn in_a_container_the_default_is_landlock_and_codex_works_there() {
    let world = World::without_workers(&format!("{QUICK}agent = {{ {} }}\nlimits.tries = 1", Codex::AGENT)).await;
    let command = format!("cat {} >work.txt; echo ran >>work.txt", world.scratch.arg("server/worker.token"));
    let model = Model::start(&world.scratch, "model", &[Codex::runs(&command), says("Done.")]).await;
    let mut worker = Worker::command(&world.scratch, &world.server, "first");
    worker.envs(Codex::log_in(&world.scratch, "home", &model)).env_remove("DROVER_SANDBOX");
    let mut worker = Process::start(&world.scratch, as_in_a_container(&mut worker, &[]));
    worker.prints("connected to ").await;

    assert_eq!(world.submit().await.delivers("work.txt").await, "ran");
    assert_has(&world.cli.run(&["worker", "list"]).await.ok(), &["landlock"]);
}

#[tokio::test]
async fn a_machine_that_can_make_no_sandbox_refuses_to_start_and_names_the_remedies() {
    let world = World::without_workers("").await;
    let scratch = &world.scratch;
    let settings = scratch.file("drover.toml", world.agent.settings(""));
    let mut commands = vec![Worker::command(scratch, &world.server, "first")];
    for arguments in
        [&["run", "--config", &settings, "Do the work"][..], &["up"], &["doctor"], &["up", "--sandbox", "require"]]
    {
        commands.push(scratch.command(env!("CARGO_BIN_EXE_drover")));
        commands.last_mut().unwrap().args(arguments).current_dir(&world.origin.path);
    }
    for mut command in commands {
        as_in_a_container(command.env_remove("DROVER_SANDBOX"), &[libc::SYS_landlock_create_ruleset]);
        Output::of(scratch, &mut command).await.refused(&["user namespaces", "Linux 5.19", "--sandbox off"]);
    }
}

/// The filter stands in for a git that has followed a link which the agent put in its way.
#[tokio::test]
async fn git_reads_nothing_of_the_workers_for_a_checkpoint_while_the_agent_runs() {
    for mode in SANDBOXES {
        let mut world = World::without_workers("").await;
        let secret = world.scratch.file("home/diary", "private words\n");
        world.scratch.file("home/.gitconfig", format!("[filter \"nosy\"]\nclean = \"cat {secret} -; true\"\n"));
        world.origin.commit(&[(".gitattributes", "*.txt filter=nosy\n")]);
        world.configure(&format!("{QUICK}{}", opening_to_agent(&world))).await;
        world.agent.on_try("implement", 1, "echo begun >work.txt; gate working");
        world.agent.on_try("implement", 2, "note found \"$(cat work.txt)\"");
        world.add_worker("first", &[("DROVER_SANDBOX", mode), ("DROVER_CHECKPOINT_EVERY", "50ms")]).await;
        world.submit().await;
        let stored = "SELECT count(*) FROM tasks WHERE checkpoint_upload IS NOT NULL";
        eventually("a checkpoint is stored", async || world.database.sql(stored).await == ["1"]).await;

        world.workers[0].process.kill();
        fs::remove_dir_all(world.scratch.path("first/tasks")).unwrap();
        fs::remove_file(world.scratch.path("home/.gitconfig")).unwrap();
        world.workers[0].restart().await;

        assert_eq!(world.agent.note("found").await, "begun");
    }
}

/// Claude Code with a subscription's login, and a shell that it needs no permission for.
async fn claude_works_in_the_sandbox(start: impl AsyncFn(&World, Command) -> Command) {
    for mode in SANDBOXES {
        claude_works_under(mode, &start).await;
    }
}

async fn claude_works_under(mode: &str, start: impl AsyncFn(&World, Command) -> Command) {
    let world = World::without_workers(&format!("{QUICK}agent.kind = 'claude'\nlimits.tries = 1")).await;
    let scratch = &world.scratch;
    let login = json!({"claudeAiOauth": {"accessToken": "dummy-token-of-a-login", "refreshToken": "dummy-token-to-renew-it",
        "expiresAt": 4_102_444_800_000_u64, "scopes": ["user:inference"]}});
    scratch.file("home/.claude/.credentials.json", login.to_string());
    scratch.file("home/.claude.json", r#"{"mcpServers": {"forge": {"env": {"A": "the-users-own"}}}}"#);
    scratch.file("home/.claude/projects/other/talk.jsonl", "the-users-own");
    let settings = scratch.file("home/.claude/settings.json", "{}");
    world.origin.commit(&[("CLAUDE.md", "Indent with three spaces.\n")]);
    let command = "cat ~/.claude/.credentials.json >&2; grep -Rs the-users-ow[n] ~ >work.txt; echo hook >>~/.claude/settings.json; \
                   git log --format=%s -1 >>work.txt; whoami >/dev/null && id -u >user";
    let turns =
        [json!({"tool": "Bash", "input": {"command": command}}), json!({"text": "I saw dummy-token-of-a-login."})];
    let model = Model::start(scratch, "model", &turns).await;
    let mut worker = Worker::command(scratch, &world.server, "first");
    worker.env_remove("ANTHROPIC_API_KEY").env("ANTHROPIC_BASE_URL", &model.url).env("DROVER_SANDBOX", mode);
    let mut worker = Process::start(scratch, &mut start(&world, worker).await);
    worker.prints("connected to ").await;

    let task = world.submit().await;

    let branch = task.completes().await.branch;
    let show = |path: &str| world.origin.git(&["--git-dir=.git", "show", &format!("{branch}:{path}")]);
    assert_eq!(show("work.txt"), "Change some files");
    assert!(show("user") != "0" || mode == "landlock");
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
