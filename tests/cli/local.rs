//! `drover run` and `drover up`: the whole system on one machine.

use std::os::unix::fs::PermissionsExt;

use serde_json::json;

use crate::harness::*;

/// A person in their own repository, with the default data folder in their private home.
struct Desk {
    cli: Cli,
    repo: Repo,
    agent: Agent,
    scratch: Scratch,
}

impl Desk {
    fn new(settings: &str) -> Self {
        let scratch = Scratch::new();
        let (repo, agent) = (Repo::new(&scratch, "repo"), Agent::new(&scratch, "agent"));
        repo.commit(&[("drover.toml", &agent.settings(settings))]);
        Self { cli: Cli::new(&scratch).inside(&repo.path), repo, agent, scratch }
    }

    #[track_caller]
    fn branch(&self) -> String {
        let [branch] = self.repo.task_branches().try_into().unwrap();
        branch
    }

    #[track_caller]
    fn assert_all_stopped(&self) {
        assert_eq!(self.scratch.processes(), [""; 0]);
    }

    async fn up(&self, args: &[&str]) -> Process {
        let mut up = self.cli.start(&[&["up", "--listen", "127.0.0.1:0"], args].concat());
        up.prints("http://127.0.0.1:").await;
        up
    }
}

#[tokio::test]
async fn run_ends_with_the_branch_the_diffstat_the_checks_and_the_cost() {
    let desk = Desk::new("checks = ['test -s work.txt']\nagent.output = 'claude'");
    desk.agent.on("any", "usual; result 0.25");

    let shown = desk.cli.run(&["run", "Do the work"]).await.exits(0).text();

    assert_eq!(desk.repo.show(&desk.branch(), "work.txt"), "try 1");
    assert_has(&shown, &["refine", "plan", "implement", "verify", "review", "deliver"]);
    assert_has(&shown, &[&desk.branch(), "1 file", "test -s work.txt", "1.00"]);
    assert_lacks(&shown, "uncommitted");
    desk.assert_all_stopped();
}

#[tokio::test]
async fn run_never_touches_the_checkout_and_says_what_it_left_out() {
    let desk = Desk::new(QUICK);
    write(desk.repo.path.join("staged.txt"), "Staged");
    desk.repo.git(&["add", "staged.txt"]);
    write(desk.repo.path.join("README.md"), "Edited");
    write(desk.repo.path.join("new.txt"), "Untracked");
    let checkout = || {
        let views: [&[&str]; 4] =
            [&["status", "--porcelain=2", "--branch"], &["diff", "HEAD"], &["worktree", "list"], &["config", "-l"]];
        views.map(|args| desk.repo.git(args))
    };
    let before = checkout();

    let shown = desk.cli.run(&["run", "Do the work"]).await.exits(0).text();

    assert_eq!(checkout(), before);
    assert_has(&shown.to_lowercase(), &["uncommitted"]);
    assert_eq!(desk.repo.git(&["diff", "--name-only", "main", &desk.branch()]), "work.txt");

    desk.repo.git(&["branch", "-D", &desk.branch()]);
    desk.agent.on("implement", "cat README.md new.txt staged.txt >work.txt");
    desk.cli.run(&["run", "--dirty", "Do the work"]).await.ok();

    assert_eq!(checkout(), before);
    assert_eq!(desk.repo.show(&desk.branch(), "work.txt"), "EditedUntrackedStaged");
    assert_eq!(desk.repo.git(&["diff", "--name-only", &format!("{}^!", desk.branch())]), "work.txt");
}

#[tokio::test]
async fn run_without_settings_finds_the_checks_and_uses_claude_with_the_users_login() {
    let scratch = Scratch::new();
    let repo = Repo::new(&scratch, "repo");
    repo.commit(&[("Makefile", "test:\n\tpython3 main.py\n"), ("main.py", "")]);
    let write = json!({"tool": "Write", "input": {"file_path": "work.txt", "content": "Hello\n"}});
    let model = Model::start(&scratch, "model", &[write, json!({"text": "Done."})]).await;
    let cli = Cli::new(&scratch).inside(&repo.path).with("ANTHROPIC_BASE_URL", &model.url);

    let shown = cli.run(&["run", "--quick", "--sandbox", "bubblewrap", "Greet"]).await.exits(0).text();

    assert_has(&shown, &["make test"]);
    assert_eq!(repo.show(&repo.task_branches()[0], "work.txt"), "Hello");
    assert!(!repo.path.join("drover.toml").exists());
}

#[tokio::test]
async fn ctrl_c_stops_everything_and_resume_goes_on_from_the_work() {
    let desk = Desk::new(QUICK);
    desk.agent.on_try("implement", 1, "usual; daemon; gate working");
    let mut run = desk.cli.start(&["run", "Do the work"]);
    desk.agent.reaches("working").await;

    run.interrupt();

    assert_has(&run.ends().await.exits(3).text(), &["--resume 1"]);
    desk.assert_all_stopped();
    desk.cli.run(&["run", "--resume", "1"]).await.ok();
    assert_eq!(desk.repo.show(&desk.branch(), "work.txt"), "try 1\ntry 2");
}

#[tokio::test]
async fn a_killed_run_leaves_no_process_and_can_be_resumed() {
    let desk = Desk::new(QUICK);
    desk.agent.on_try("implement", 1, "gate working");
    let mut run = desk.cli.start(&["run", "Do the work"]);
    desk.agent.reaches("working").await;

    run.kill();

    eventually("all that it started is gone", async || desk.scratch.processes().is_empty()).await;
    desk.cli.run(&["run", "--resume", "1"]).await.ok();
    assert_eq!(desk.repo.show(&desk.branch(), "work.txt"), "try 2");
}

#[tokio::test]
async fn on_a_terminal_run_asks_questions_and_approval_inline() {
    let desk = Desk::new("approve_plan = true");
    desk.agent.on_try("refine", 1, r#"prd '"Which time zone?"'"#);
    let mut run = desk.cli.start_on_terminal(&["run", "Do the work"]);

    run.prints("Which time zone?\r\n> ").await;
    run.types("That of Oslo\n");
    run.prints("Approve this plan?").await;
    assert_has(&run.stdout(), &["work.txt has a line"]);
    run.types("y\n");

    run.ends().await.ok();
    assert_has(&desk.agent.prompts("1", "refine")[1], &["That of Oslo"]);
    assert_eq!(desk.repo.show(&desk.branch(), "work.txt"), "try 1");
}

#[tokio::test]
async fn a_question_that_was_left_unanswered_is_asked_again_on_resume() {
    let desk = Desk::new("");
    desk.agent.on_try("refine", 1, r#"prd '"Which time zone?"'"#);
    assert_has(&desk.cli.run(&["run", "Do the work"]).await.exits(3).text(), &["Which time zone?"]);

    let mut run = desk.cli.start_on_terminal(&["run", "--resume", "1"]);
    run.prints("Which time zone?\r\n> ").await;
    run.types("\x03");
    run.ends().await.exits(3);
    desk.assert_all_stopped();

    let mut run = desk.cli.start_on_terminal(&["run", "--resume", "1"]);
    run.prints("Which time zone?\r\n> ").await;
    run.types("That of Oslo\n");
    run.ends().await.ok();
}

#[tokio::test]
async fn clients_and_run_find_up_which_goes_on_until_it_is_told_to_stop() {
    let desk = Desk::new(QUICK);
    desk.cli.run(&["run", "Before"]).await.ok();
    let mut up = desk.up(&["--workers", "2"]).await;

    desk.cli.run(&["run", "During"]).await.ok();

    let tasks = desk.cli.run(&["list", "--json"]).await.json_lines();
    assert_eq!(tasks.iter().map(|task| task["title"].as_str().unwrap()).collect::<Vec<_>>(), ["During", "Before"]);
    let workers = desk.cli.run(&["worker", "list", "--json"]).await.json_lines();
    assert_eq!(workers.iter().filter(|worker| worker["state"] == "WORKER_STATE_ONLINE").count(), 2);
    up.signal(Signal::TERM);
    up.ends().await.ok();
    desk.assert_all_stopped();
}

#[tokio::test]
async fn the_private_postgres_is_open_to_nobody_else() {
    let desk = Desk::new("");
    let _up = desk.up(&[]).await;

    // The lock file's fifth line is the socket's folder, and its sixth the TCP address.
    let mut find = desk.scratch.command("find");
    let lock = Output::of(&desk.scratch, find.args([".", "-name", "postmaster.pid"])).await.ok();
    let lock = read(desk.scratch.path(lock.trim()));
    let lines: Vec<_> = lock.lines().collect();

    assert_eq!(lines[5], "", "{lock}");
    assert_eq!(std::fs::metadata(lines[4]).unwrap().permissions().mode() & 0o077, 0, "{lock}");
}

#[tokio::test]
async fn run_takes_another_database_and_a_repositorys_url() {
    let (desk, database) = (Desk::new(QUICK), Database::new().await);
    let (url, config) = (format!("file://{}", desk.repo.url()), desk.scratch.arg("repo/drover.toml"));

    let args = ["run", "--database-url", &database.url(), "--repo", &url, "--config", &config, "Do the work"];
    Cli::new(&desk.scratch).run(&args).await.ok();

    assert_eq!(database.sql("SELECT branch FROM tasks").await, [desk.branch()]);
}

#[tokio::test]
async fn the_example_needs_no_model_key() {
    let scratch = Scratch::new();
    let mut example = scratch.command(source("examples/codemod/run"));
    example.env("DROVER", env!("CARGO_BIN_EXE_drover")).env_remove("DROVER_SANDBOX").env_remove("ANTHROPIC_API_KEY");

    let shown = Output::of(&scratch, &mut example).await.exits(0).text();

    assert_has(&shown, &["drover/1-", "passed", "datetime.now(timezone.utc)"]);
    assert_eq!(scratch.processes(), [""; 0]);
}

#[tokio::test]
async fn after_run_tasks_are_read_and_steered_with_no_up_and_no_worker() {
    let desk = Desk::new("approve_plan = true");
    desk.cli.run(&["run", "Do the work"]).await.exits(3);

    let (shown, listed) = tokio::join!(desk.cli.run(&["show", "1"]), desk.cli.run(&["list"]));
    assert_has(&shown.ok(), &["AWAITING_APPROVAL"]);
    assert_has(&listed.ok(), &["Do the work"]);
    assert_has(&desk.cli.run(&["approve", "1", "Mind the gap"]).await.exits(0).text(), &["run --resume 1"]);
    assert_has(&desk.cli.run(&["wait", "1"]).await.exits(1).text(), &["no worker runs"]);
    assert_has(&desk.cli.run(&["logs", "1", "--follow"]).await.ok(), &[" - plan - "]);
    desk.assert_all_stopped();
    assert!(desk.agent.prompts("1", "implement").is_empty());

    let (_, resumed) = tokio::join!(desk.cli.run(&["events", "1"]), desk.cli.run(&["run", "--resume", "1"]));
    resumed.ok();
    assert_has(&desk.agent.prompts("1", "implement")[0], &["Mind the gap"]);
    assert_has(&desk.cli.run(&["diff", "1"]).await.ok(), &["+try 1"]);
    desk.assert_all_stopped();
    let (_, _up) = tokio::join!(desk.cli.run(&["list"]), desk.up(&[]));
}
