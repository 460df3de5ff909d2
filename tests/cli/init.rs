//! `init`, `doctor` and `run` prove settings on the base before they are trusted.

use serde_json::json;

use crate::harness::*;

const PYTHON_TEST: &str = "import unittest\nimport app\n\nclass App(unittest.TestCase):\n    def test_it(self):\n        assert app.VALUE == 1\n";

/// A person's repository with these files, and the CLI inside it with its default sandbox.
fn desk(files: &[(&str, &str)]) -> (Cli, Repo, Scratch) {
    let scratch = Scratch::new();
    let repo = Repo::new(&scratch, "repo");
    repo.commit(files);
    (Cli::new(&scratch).inside(&repo.path).with("DROVER_SANDBOX", "bubblewrap"), repo, scratch)
}

#[tokio::test]
async fn init_proves_what_it_writes_and_doctor_agrees() {
    let (cli, repo, _scratch) = desk(&[("src/app.py", "VALUE = 1\n"), ("tests/test_app.py", PYTHON_TEST)]);

    let shown = cli.run(&["init"]).await.exits(0).text();

    assert_has(&shown, &["Ran 1 test", "the checks pass on the base, with 1 test, and fail on spoiled source"]);
    assert_has(&read(repo.path.join("drover.toml")), &["python3 -m venv", "setup_when", "unittest"]);
    assert_eq!(repo.git(&["status", "--porcelain", "--ignored"]), "?? drover.toml");
    assert_has(&cli.run(&["doctor"]).await.exits(0).text(), &["fail on spoiled source"]);
}

#[tokio::test]
async fn an_installed_copy_of_the_project_is_not_what_gets_tested() {
    let (cli, _repo, scratch) = desk(&[("src/app.py", "VALUE = 0\n"), ("tests/test_app.py", PYTHON_TEST)]);
    let install = "python3 -m venv --without-pip active && echo 'VALUE = 1' >$(echo active/lib/*/site-packages)/app.py";
    Output::of(&scratch, scratch.command("sh").args(["-c", install])).await.ok();
    let path = format!("{}:/usr/local/bin:/usr/bin:/bin", scratch.arg("active/bin"));

    let output = cli.with("PATH", &path).with("VIRTUAL_ENV", &scratch.arg("active")).run(&["init"]).await;

    output.refused(&["AssertionError", "Nothing was written"]);
}

#[tokio::test]
async fn a_check_that_passes_on_spoiled_source_is_refused() {
    let (cli, repo, _scratch) = desk(&[("Makefile", "test:\n\techo A demo\n"), ("parser.c", "int parse;\n")]);

    cli.run(&["init"]).await.refused(&["`make test` would still pass", "Nothing was written"]);

    assert!(!repo.path.join("drover.toml").exists());
    cli.run(&["init", "--no-verify"]).await.ok();
    assert_has(&cli.run(&["doctor"]).await.exits(1).text(), &["`make test` would still pass"]);
}

#[tokio::test]
async fn a_linter_that_fails_on_the_base_is_left_out() {
    let package = r#"{"scripts": {"lint": "no-such-linter", "typecheck": "false", "test": "node index.js"}}"#;
    let (cli, _repo, _scratch) = desk(&[("package.json", package), ("index.js", "")]);

    let output = cli.run(&["init", "--json"]).await.exits(0);

    assert_eq!((&output.json()["checks"], &output.json()["proved"]), (&json!(["npm test"]), &json!(true)));
    assert_has(&output.stderr, &["`npm run lint` fails on the base, so it is left out"]);
}

#[tokio::test]
async fn doctor_names_the_program_that_setup_or_a_check_lacks() {
    let (cli, repo, _scratch) = desk(&[("app.py", "")]);
    for (settings, line) in [
        ("setup = ['no-such-installer sync']", "no-such-installer: not found"),
        ("checks = ['python3 -I -S -m pytest']", "No module named pytest"),
    ] {
        write(repo.path.join("drover.toml"), settings);

        assert_has(&cli.run(&["doctor"]).await.exits(1).text(), &[line]);
    }
}

#[tokio::test]
async fn run_stops_before_any_agent_if_its_guess_does_not_work() {
    let (cli, repo, scratch) = desk(&[("Makefile", "test:\n\tpython3 -I -S -m pytest\n")]);
    let model = Model::start(&scratch, "model", &[says("Done.")]).await;

    let output = cli.with("ANTHROPIC_BASE_URL", &model.url).run(&["run", "Do the work"]).await;

    output.refused(&["No module named pytest", "No agent has run"]);
    assert_eq!((model.requests(), repo.task_branches()), (String::new(), Vec::new()));
}

#[tokio::test]
async fn settings_that_the_agent_proposes_are_proved_like_a_guess() {
    let (cli, repo, scratch) = desk(&[("ci.yml", "run: python3 main.py\n"), ("main.py", "print(1)\n")]);
    let proposes = |settings: &str| json!({"tool": "Bash", "input": {"command": format!("echo \"{settings}\" >../plan/drover.toml")}});
    let turns = [
        proposes("checks = ['true']"),
        says("Done."),
        proposes("checks = ['python3 main.py']\nbefore_job = ['touch outside']"),
        says("Done."),
    ];
    let model = Model::start(&scratch, "model", &turns).await;

    cli.with("ANTHROPIC_BASE_URL", &model.url).run(&["init", "--ask-agent"]).await.ok();

    assert_has(&model.request(3).await, &["`true` would still pass"]);
    let written = read(repo.path.join("drover.toml"));
    assert_has(&written, &["python3 main.py"]);
    assert_lacks(&written, "before_job");
}

#[tokio::test]
async fn a_stray_lockfile_does_not_change_the_guess_and_the_proof_claims_only_what_was_seen() {
    let package = r#"{"scripts": {"prepare": "node --check index.js", "test": "echo ok"}}"#;
    let (cli, repo, _scratch) = desk(&[("package.json", package), ("index.js", "")]);
    write(repo.path.join("package-lock.json"), "{}");

    let shown = cli.run(&["init"]).await.exits(0).text();

    assert_has(&shown, &["npm install", "spoiled source fails in setup, before any check", "no count of tests"]);
}

#[tokio::test]
async fn a_manifest_that_cannot_be_read_is_not_taken_for_a_project_without_tests() {
    for (name, text) in [("package.json", "{\"scripts\": {\"test\": \"jest\"},}"), ("pyproject.toml", "[project")] {
        let (cli, _repo, _scratch) = desk(&[(name, text)]);

        cli.run(&["init"]).await.refused(&[name, "line 1", "Fix it"]);
    }
}
