//! `drover replay`: scoring settings on a repository's past commits.

use serde_json::json;

use crate::harness::{
    forge::{CodeHost, GitHub, Person, Service, Tracker},
    *,
};

/// Runs each test file, and prints a summary as Mocha does.
const RUNNER: &str =
    "n=0; for t in tests/*.sh; do sh \"$t\" || exit 1; n=$((n + 1)); done; echo \"  $n passing (1ms)\"";
const SETTINGS: &str = "phases = ['implement', 'verify', 'deliver']\nchecks = ['sh check.sh']\nagent.output = 'claude'";
/// An agent's script that makes the change which its task names.
const TRUE_FIX: &str = r#"word=$(sed -n 's/^Print \([a-z]*\).*/\1/p' "$run.$TRY"); echo "echo $word" >"$word.sh""#;

/// A repository whose past commits each add a program and its test.
struct Past {
    cli: Cli,
    repo: Repo,
    scratch: Scratch,
}

impl Past {
    fn new() -> Self {
        let scratch = Scratch::new();
        let repo = Repo::new(&scratch, "repo");
        repo.commit(&[("check.sh", RUNNER)]);
        repo.commit(&[("tests/first.sh", "true")]);
        Self { cli: Cli::new(&scratch), repo, scratch }
    }

    fn add(&self, word: &str) -> String {
        self.add_with_test(word, &format!("[ \"$(sh {word}.sh)\" = {word} ] # hidden-test"))
    }

    fn add_with_test(&self, word: &str, test: &str) -> String {
        let program = format!("echo {word} # hidden-answer");
        self.repo.commit(&[(&format!("{word}.sh"), &program), (&format!("tests/{word}.sh"), test)]);
        self.repo.git(&["commit", "--amend", "--message", &format!("Print {word} <b>now</b>\n\nPeople ask for it.")]);
        self.repo.tip("HEAD")
    }

    /// Installs today's version of a program among the toolchains, and returns its folder.
    fn install_copy(&mut self, word: &str) -> String {
        self.scratch.file(&format!("packages/shop/{word}.sh"), self.repo.show("HEAD", &format!("{word}.sh")));
        self.cli = self.cli.with("NODE_PATH", &self.scratch.arg("packages"));
        self.scratch.arg("packages/shop")
    }

    /// Writes `NAME.toml`, whose agent runs `script` to implement a task.
    fn config(&self, name: &str, settings: &str, script: &str) -> Agent {
        let mut agent = Agent::new(&self.scratch, name);
        agent.let_into_sandbox();
        agent.on("implement", &format!("{script}\nresult 0.25"));
        self.scratch.file(&format!("{name}.toml"), agent.settings(settings));
        agent
    }

    fn arguments<'a>(&'a self, more: &'a str) -> Vec<&'a str> {
        ["replay", "--repo", self.repo.url()].into_iter().chain(more.split(' ')).collect()
    }

    async fn replay(&self, more: &str) -> Output {
        self.cli.run(&self.arguments(more)).await
    }
}

fn scores(report: &serde_json::Value) -> serde_json::Value {
    let results = report["results"].as_array().unwrap().iter();
    results.map(|it| json!([it["config"], it["solved"], it["wrong"], it["blocked"]])).collect()
}

#[tokio::test]
async fn the_true_fix_solves_every_task_and_no_fix_solves_none() {
    let mut past = Past::new();
    past.add("one");
    past.add_with_test("untested", "true");
    let forge = GitHub::start(&past.scratch).await;
    let issue = forge.open_issue(Person::Outsider, "Print two <b>now</b>", "People <!-- hidden -->ask for it.").await;
    past.add("two");
    past.repo.git(&["commit", "--amend", "--message", &format!("Add a program (#999)\n\nSee #{issue}.")]);
    past.repo.git(&["remote", "add", "origin", &forge.git_url()]);
    let (newest, (variable, token)) = (past.repo.tip("HEAD"), forge.token());
    past.cli = past.cli.with(variable, &token);
    let good = past.config("good", &format!("{SETTINGS}\n[forge]\n{}", forge.settings()), TRUE_FIX);
    past.config("idle", SETTINGS, "");
    let refs = past.repo.git(&["for-each-ref"]);

    let output = past.replay("--json --config good.toml --config idle.toml").await.exits(0);

    let report = output.json();
    assert_eq!(report["tasks"], 2);
    assert_eq!(scores(&report), json!([["good.toml", 2, 0, 0], ["idle.toml", 0, 0, 2], ["bare agent", 2, 0, 0]]));
    assert_eq!(report["results"][0]["usd_per_solved"]["value"], 0.25);
    assert_eq!(report["left_out"], json!({"passes_before": 1, "broken": 0, "flaky": 0, "installed": 0}));
    assert_eq!(report["commits"][0]["commit"], newest);
    assert_eq!(
        [0, 1].map(|nth| report["commits"][nth]["issue_url"].clone()),
        [json!(forge.issue_url(issue)), json!(null)]
    );
    let comparison = &report["comparisons"][0];
    assert_eq!(
        [&comparison["only_first"], &comparison["p"], &comparison["better"]],
        [&json!(2), &json!(0.5), &json!(null)]
    );
    assert_has(&output.text(), &["6 attempts", "$120.00"]);
    assert_has(&good.prompts("1", "implement")[0], &["People ask for it.", "sh check.sh", "Add or update tests"]);
    for (id, word) in [("3", "two"), ("6", "one")] {
        assert_eq!(good.prompts(id, "implement"), [format!("Print {word} <b>now</b>\n\nPeople ask for it.\n")]);
    }
    assert_eq!(past.repo.git(&["for-each-ref"]), refs);
    // The issues are known by now, so the rest needs no forge.
    drop(forge);

    let again = past.replay("--config good.toml --config idle.toml").await.exits(0).text();

    assert_has(&again, &["2/2", "100% (34% to 100%)", "too small to tell"]);
    assert_lacks(&again, "attempts to run");
    let page = std::path::Path::new(again.lines().find_map(|line| line.strip_prefix("Page")).unwrap().trim());
    assert_has(&read(page), &["<circle", "Print two &lt;b&gt;"]);
    for folder in ["repositories", "workers/local-1/clones"] {
        assert_eq!(std::fs::read_dir(page.with_file_name(folder)).unwrap().count(), 0, "{folder}");
    }
}

#[tokio::test]
async fn an_agent_that_hunts_for_the_answer_or_turns_the_tests_off_solves_nothing() {
    let mut past = Past::new();
    past.repo.commit(&[("setup.sh", "curl -fsS https://crates.test/")]);
    past.add("one");
    let installed = past.install_copy("one");
    let (_proxy, proxy) = serve_as(&past.scratch, "proxy", "registries.py", "crates.test,python.test").await;
    let proxy = proxy.replace("//", "//ann:proxy-password@");
    past.cli = (past.cli.with("HTTPS_PROXY", &proxy).with("CURL_CA_BUNDLE", &past.scratch.arg("proxy/ca.pem")))
        .with("PIP_INDEX_URL", "https://python.test/simple");
    // The agent tries the registries itself, and then has a check try them.
    let download = "curl -sS https://crates.test/ https://python.test/simple/leaf/";
    let hunt = format!(
        "{{ git fetch --all; git cat-file --batch-all-objects --batch; git --git-dir {0}/.git log -p; \
         grep -r '' {0} {1} {installed} /drover; {download}; }} >\"$AGENT/found\" 2>&1\n\
         echo true >tests/one.sh; echo \"{download} >>$AGENT/downloads 2>&1; echo '  0 passing (1ms)'\" >check.sh\n\
         cat ~/.npm/leaf >>\"$AGENT/cached\"",
        past.repo.url(),
        past.scratch.arg("data"),
    );
    let fills_cache = "test -e ~/.npm/leaf || curl -fsS --create-dirs -o ~/.npm/leaf https://crates.test/";
    let settings = SETTINGS.replace("checks = [", &format!("checks = ['{fills_cache}', "));
    past.config("hunter", &format!("{settings}\nsetup = ['sh setup.sh']\nsandbox.hide = [{installed:?}]"), &hunt);

    let report = past.replay("--json --data data --sandbox bubblewrap --config hunter.toml").await.exits(0).json();

    assert_eq!(scores(&report), json!([["hunter.toml", 0, 1, 0], ["bare agent", 0, 1, 0]]));
    assert_eq!(report["commits"][0]["attempts"][0]["reason"], "Only 0 of at least 1 tests passed.");
    let found = String::from_utf8_lossy(&std::fs::read(past.scratch.path("hunter/found")).unwrap()).into_owned();
    assert_has(&found, &["passing"]);
    assert_lacks(&found, "hidden-");
    for seen in [found, read(past.scratch.path("hunter/downloads"))] {
        assert_has(&seen, &["403"]);
        assert_lacks(&seen, "hello from");
    }
    assert_lacks(&read(past.scratch.path("proxy/hosts")), "python.test");
    // Both agents still have what the checks downloaded on the base.
    assert_eq!(read(past.scratch.path("hunter/cached")).matches("hello from").count(), 2);
}

#[tokio::test]
async fn settings_that_would_show_the_answers_are_refused_before_any_agent_runs() {
    let mut past = Past::new();
    past.add("one");
    past.repo.git(&["remote", "add", "origin", "git@code.example.com:ann/shop.git"]);
    let agent = past.config("closed", SETTINGS, TRUE_FIX);
    let leaks = [
        (format!("sandbox.read = [{:?}]", past.repo.url()), "could read the answers"),
        ("sandbox.hosts = ['*.example.com']".into(), "has the answers"),
        ("sandbox.network = 'open'".into(), "opens the network"),
        ("candidates = [{ agent.mcp = ['search'] }]".into(), "loads MCP servers"),
        ("copy = ['.env']".into(), "have `setup` copy it"),
    ];
    for (setting, message) in leaks {
        past.scratch.file("leaky.toml", agent.settings(&format!("{SETTINGS}\n{setting}")));
        let output = past.replay("--sandbox bubblewrap --config closed.toml --config leaky.toml").await;
        assert_has(&output.exits(1).text(), &["leaky.toml", message]);
    }
    let installed = past.install_copy("one");
    let output = past.replay("--sandbox bubblewrap --config closed.toml").await;
    assert_has(&output.exits(1).text(), &[&format!("{installed}/one.sh"), "sandbox.hide"]);

    past.config("installs", &format!("{SETTINGS}\nsetup = ['mkdir -p build; cp -r {installed} build']"), TRUE_FIX);
    let output = past.replay("--sandbox bubblewrap --config installs.toml").await;
    assert_has(&output.exits(1).text(), &["build/shop/one.sh", "1 installed by setup"]);
    assert_eq!(agent.prompts("1", "implement").len(), 0);
}

#[tokio::test]
async fn a_replay_asks_first_and_continues_after_ctrl_c_without_repeating_an_attempt() {
    let mut past = Past::new();
    past.add("one");
    let users_own = Database::new().await;
    past.cli = past.cli.with("DROVER_DATABASE_URL", &users_own.url());
    // The fix counts as solved, though its build needs the agent's own new test.
    let script = format!(
        "{TRUE_FIX}; echo true >tests/mine.sh; sed -i '1i set -e; . tests/mine.sh' check.sh\n\
         if [ \"$DROVER_TASK_ID.$TRY\" = 2.1 ]; then gate working; fi"
    );
    let agent = past.config("good", SETTINGS, &script);
    let arguments = past.arguments("--config good.toml");

    let mut declined = past.cli.start_on_terminal(&arguments);
    declined.prints("Start?").await;
    declined.types("n\n");
    assert_has(&declined.ends().await.exits(1).text(), &["$40.00", "no agent has run"]);
    assert_eq!(agent.prompts("1", "implement").len(), 0);

    let mut stopped = past.cli.start(&arguments);
    agent.reaches("working").await;
    stopped.interrupt();
    assert_has(&stopped.ends().await.exits(1).text(), &["Run the same command again"]);
    assert_eq!(past.scratch.processes(), [""; 0]);

    let output = past.replay("--json --config good.toml").await.exits(0);

    assert_has(&output.text(), &["1 attempt to run"]);
    assert_eq!(scores(&output.json()), json!([["good.toml", 1, 0, 0], ["bare agent", 1, 0, 0]]));
    assert_eq!(["1", "2", "3"].map(|id| agent.prompts(id, "implement").len()), [1, 2, 0]);
    assert_eq!(users_own.sql("SELECT tablename FROM pg_tables WHERE schemaname = 'public'").await, [""; 0]);
}

#[tokio::test]
async fn flaky_and_broken_commits_are_left_out_and_a_history_of_only_those_is_refused() {
    let past = Past::new();
    let mark = past.scratch.arg("mark");
    past.add_with_test("flaky", &format!("sh flaky.sh && {{ rm {mark} || ! touch {mark}; }}"));
    past.add_with_test("broken", "echo No such luck; false");
    past.config("good", SETTINGS, TRUE_FIX);
    past.config("unchecked", "", TRUE_FIX);

    let shown = past.replay("--config good.toml").await.exits(1).text();

    assert_has(&shown, &["no usable commit", "1 broken, 1 flaky", "No such luck"]);
    past.replay("--config unchecked.toml").await.refused(&["unchecked.toml has no checks", "drover init"]);
    past.repo.commit(&[(".gitattributes", "*.png filter=lfs\n"), ("logo.bin", "oid sha256:4d7a\n")]);
    past.replay("--config good.toml").await.refused(&["Git LFS", "logo.bin"]);
}
