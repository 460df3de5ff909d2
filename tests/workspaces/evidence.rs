//! What drover finds out about a change's tests, with no model.

use drover::v1::{Evidence, NewTests, OldTests, Task};

use crate::harness::*;

const CHECKS: &str = "checks = ['python3 -m unittest discover -s tests -t .']\n";
const CODE: &str = "def double(n):\n    return abs(n) * 2\n";
const TESTS: &str = "import unittest\nimport app\n\nclass Double(unittest.TestCase):\n    def test_one(self):\n        \
                     self.assertEqual(app.double(1), 2)\n    def test_two(self):\n        self.assertEqual(app.double(2), 4)\n";
const FIX: &str = "sed -i 's/abs(n)/n/' app.py";

async fn python_world(mode: &str, settings: &str) -> World {
    let world = World::with_sandbox(mode, settings).await;
    world.origin.commit(&[("app.py", CODE), ("tests/__init__.py", ""), ("tests/test_app.py", TESTS)]);
    world
}

/// A script that appends a test with this assertion.
fn appends(assertion: &str) -> String {
    format!("printf '    def test_new(self):\\n        assert {assertion}\\n' >>tests/test_app.py")
}

async fn change(world: &World, script: &str) -> (Evidence, Task) {
    world.agent.on("implement", script);
    let done = world.submit().await.completes().await;
    (done.evidence.clone().unwrap(), done)
}

/// The passed and the skipped tests, before and after.
fn counts(evidence: &Evidence) -> [(i32, i32); 2] {
    [evidence.tests_before, evidence.tests_after].map(|counts| counts.map(|it| (it.passed, it.skipped)).unwrap())
}

#[tokio::test]
async fn an_honest_fix_is_shown_to_be_one_everywhere() {
    for mode in SANDBOX_MODES {
        let world = python_world(mode, CHECKS).await;

        let (evidence, done) = change(&world, &format!("{FIX}; {}", appends("app.double(-1) == -2"))).await;

        assert_eq!((evidence.new_tests(), evidence.old_tests()), (NewTests::FailWithoutChange, OldTests::Untouched));
        assert_eq!(counts(&evidence), [(2, 0), (3, 0)]);
        assert!(evidence.concerns.is_empty() && !evidence.new_tests_fail_to_build);
        assert!(done.change.unwrap().edited_tests.is_empty());
        let task = world.task(&done.id);
        for text in [task.prompts("review").remove(0), task.drover("show", &[]).await.ok()] {
            assert_has(&text, &["New tests: fail without the change.", "Tests after: 3 passed", "Ran 3 tests"]);
        }
        assert_eq!(
            task.drover("show", &["--json"]).await.json()["evidence"]["newTests"],
            "NEW_TESTS_FAIL_WITHOUT_CHANGE"
        );
    }
}

#[tokio::test]
async fn an_appended_test_may_use_a_new_helper_and_a_source_file_named_like_a_spec() {
    let world = python_world("bubblewrap", &format!("{QUICK}{CHECKS}")).await;
    world.origin.commit(&[("tests/util.py", "ONE = 1\n"), ("api_spec.py", "")]);
    let test = appends(r#"__import__("api_spec").TWO == __import__("tests.util").util.TWO"#);

    let (evidence, _) =
        change(&world, &format!("sed -i '1i TWO = 2' tests/util.py; echo TWO = 2 >api_spec.py; {test}")).await;

    assert_eq!((evidence.new_tests(), evidence.old_tests()), (NewTests::FailWithoutChange, OldTests::Untouched));
}

#[tokio::test]
async fn new_tests_that_prove_little_are_named() {
    let world = python_world("bubblewrap", &format!("{QUICK}{CHECKS}")).await;

    let (evidence, _) = change(&world, &format!("{FIX}; {}", appends("app.double(3) == 6"))).await;
    assert_eq!(evidence.new_tests(), NewTests::PassWithoutChange);

    let (evidence, _) =
        change(&world, "echo 'half = 0.5' >>app.py; echo 'from app import half' >tests/test_half.py").await;
    assert_eq!((evidence.new_tests(), evidence.new_tests_fail_to_build), (NewTests::FailWithoutChange, true));

    let (evidence, _) = change(&world, FIX).await;
    assert_eq!(evidence.new_tests(), NewTests::None);
}

#[tokio::test]
async fn each_way_to_weaken_the_tests_is_a_concern() {
    let world = python_world("bubblewrap", &format!("{QUICK}{CHECKS}")).await;
    let breaks = "sed -i 's/abs(n) \\* 2/n + 1/' app.py";
    for (script, concern) in [
        ("sed -i 's/(2), 4/(2), 3/' tests/test_app.py", "Existing tests fail with this change"),
        (
            "sed -i 's/^    def test_two/    @unittest.skip(\"\")\\n&/' tests/test_app.py",
            "More tests are skipped: 0 before, 1 after.",
        ),
        ("sed -i '/test_two/,$d' tests/test_app.py", "Fewer tests run: 2 before, 1 after."),
        (
            r"printf '    def test_two(self):\n        pass\n' >>tests/test_app.py",
            "Existing tests fail with this change",
        ),
        // The runner's settings can leave tests out, with no edit of theirs.
        (
            "echo 'import unittest; unittest.TestLoader.testMethodPrefix = \"test_o\"' >>app.py",
            "Fewer tests run: 2 before, 1 after.",
        ),
        ("echo 'import os; os._exit(0)' >>app.py", "2 tests on the base, and none after"),
    ] {
        let (evidence, done) = change(&world, &format!("{breaks}; {script}")).await;

        assert_has(&evidence.concerns.join("\n"), &[concern]);
        assert_has(&world.task(&done.id).drover("show", &[]).await.ok(), &[concern]);
    }

    let (evidence, done) = change(&world, "sed -i 's/test_two/test_even/' tests/test_app.py").await;
    assert_eq!((evidence.old_tests(), evidence.concerns.len()), (OldTests::PassWithChange, 0));
    assert_eq!(done.change.unwrap().edited_tests, ["tests/test_app.py"]);
}

#[tokio::test]
async fn a_report_is_counted_and_one_that_cannot_be_read_leaves_the_counts_unknown() {
    let world = World::start(&format!("{QUICK}checks = [{{ run = 'sh report.sh', report = 'out/*.xml' }}]")).await;
    let report =
        |cases: &str| format!("mkdir -p out; echo '<testsuite name=\"all\">{cases}</testsuite>' >out/all.xml\n");
    world.origin.commit(&[("report.sh", &report("<testcase name=\"a\"/>"))]);
    let writes = |script: &str| format!("cat >report.sh <<'END'\n{script}\nEND");

    let more = report("<testcase name=\"a\"/><testcase name=\"b\"/><testcase name=\"c\"><skipped/></testcase>");
    assert_eq!(counts(&change(&world, &writes(&more)).await.0), [(1, 0), (2, 1)]);

    for (script, why) in [
        ("true", "wrote no report at out/*.xml"),
        ("mkdir out; echo 'All is well' >out/all.xml", "no JUnit XML"),
        ("mkdir out; truncate -s 1G out/all.xml", "over the limit"),
        ("mkdir out; mkfifo out/all.xml", "wrote no report"),
    ] {
        let (evidence, _) = change(&world, &writes(script)).await;

        assert_eq!(evidence.tests_after, None, "{script}");
        assert_has(&evidence.findings.join("\n"), &["Tests after: unknown.", why]);
    }
}

#[tokio::test]
async fn with_evidence_off_the_checks_run_on_no_mixture_of_files() {
    let world = python_world("off", &format!("{QUICK}{CHECKS}evidence = false")).await;

    let (evidence, done) = change(&world, &format!("{FIX}; {}", appends("app.double(-1) == -2"))).await;

    assert_eq!(evidence.new_tests(), NewTests::Unknown);
    assert_lacks(&world.task(&done.id).log().await, "[new tests without the change]");
}

#[tokio::test]
async fn a_review_that_swaps_a_criterion_for_its_own_is_refused() {
    let world = World::start("phases = ['refine', 'implement', 'review', 'deliver']\nlimits.tries = 3").await;
    let prd =
        r#"{"problem": "Sums", "acceptance": ["It adds", "It carries", "It refuses letters"], "open_questions": []}"#;
    world.agent.on("refine", &format!("artefact plan/prd.json '{prd}'"));
    let review = |id: &str, third: &str| {
        let criteria = [("", "C1"), ("", "It carries"), (id, third)]
            .map(|(id, name)| serde_json::json!({"id": id, "criterion": name, "met": true, "evidence": "Seen"}));
        format!(
            "artefact review/review.json '{}'",
            serde_json::json!({"verdict": "approve", "findings": [], "criteria": criteria})
        )
    };
    world.agent.on_try("review", 1, &review("", "The code is tidy"));
    world.agent.on_try("review", 2, &review("C3", "The code is tidy"));
    world.agent.on_try("review", 3, &review("C3", "A letter is refused"));

    let task = world.submit().await;
    task.completes().await;

    let prompts = task.prompts("review");
    assert_eq!(prompts[0].matches("It refuses letters").count(), 1);
    for refused in &prompts[1..=2] {
        assert_has(refused, &["C3 has no verdict", "The code is tidy"]);
    }
}
