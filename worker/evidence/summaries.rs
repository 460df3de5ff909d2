//! Counts tests from the summary lines of the usual test runners.

use drover::artefact::TestCounts;

/// No summary line is longer than this, so longer lines are skipped without being parsed.
const LONGEST_SUMMARY: usize = 400;

/// The sum of the summaries so far. One command may print several, as `cargo test` does.
#[derive(Default)]
pub struct Tally {
    pub counts: Option<TestCounts>,
    /// Python's unittest gives its total on one line and the outcome on a later one.
    unittest_total: Option<u32>,
    /// CTest lists skipped tests after a summary that counts them as passed.
    is_in_ctest_list: bool,
}

impl Tally {
    /// `line` must be free of terminal escapes.
    pub fn read(&mut self, line: &str) {
        let line = line.trim_matches([' ', '\t', '=']);
        if line.len() > LONGEST_SUMMARY {
            return;
        }
        let found = self.unittest(line).or_else(|| self.ctest(line));
        if let Some(found) = found.or_else(|| single_test(line)).or_else(|| surefire(line)).or_else(|| list(line)) {
            self.counts = Some(self.counts.unwrap_or_default() + found);
        }
    }

    /// `Ran 5 tests in 0.1s`, and then `OK (skipped=1)` or `FAILED (failures=1, errors=2)`.
    fn unittest(&mut self, line: &str) -> Option<TestCounts> {
        if let Some((total, rest)) = line.strip_prefix("Ran ").and_then(|rest| rest.split_once(" test"))
            && rest.contains(" in ")
        {
            self.unittest_total = total.parse().ok();
            return None;
        }
        let details = line.strip_prefix("OK").or(line.strip_prefix("FAILED"))?;
        let (total, mut counts) = (self.unittest_total.take()?, TestCounts::default());
        for (name, number) in details.trim_matches([' ', '(', ')']).split(", ").filter_map(|part| part.split_once('='))
        {
            let is_skip = ["skipped", "expected failures"].contains(&name);
            counts = counts + if is_skip { skipped(number.parse().ok()?) } else { failed(number.parse().ok()?) };
        }
        Some(out_of(total, counts))
    }

    /// `90% tests passed, 1 tests failed out of 10`.
    fn ctest(&mut self, line: &str) -> Option<TestCounts> {
        self.is_in_ctest_list |= line == "The following tests did not run:";
        if self.is_in_ctest_list && line.ends_with("(Skipped)") {
            self.counts.iter_mut().for_each(|counts| counts.passed = counts.passed.saturating_sub(1));
            return Some(skipped(1));
        }
        if self.is_in_ctest_list && line.ends_with("(Disabled)") {
            return Some(skipped(1));
        }
        let (failures, total) = line.split_once("% tests passed")?.1.split_once(" out of ")?;
        let failures = failures.split(' ').find_map(|word| word.parse().ok()).unwrap_or(0);
        Some(out_of(total.parse().ok()?, failed(failures)))
    }
}

fn passed(passed: u32) -> TestCounts {
    TestCounts { passed, ..TestCounts::default() }
}

fn failed(failed: u32) -> TestCounts {
    TestCounts { failed, ..TestCounts::default() }
}

fn skipped(skipped: u32) -> TestCounts {
    TestCounts { skipped, ..TestCounts::default() }
}

/// Counts as passed every test of `total` that neither failed nor was skipped.
fn out_of(total: u32, others: TestCounts) -> TestCounts {
    TestCounts { passed: total.saturating_sub(others.failed).saturating_sub(others.skipped), ..others }
}

/// `--- PASS: TestName` of `go test -v`, and `# pass 3` of TAP and of Node's own runner.
fn single_test(line: &str) -> Option<TestCounts> {
    let (word, number) = match line.strip_prefix("--- ") {
        Some(rest) => (rest.split_once(": ")?.0, 1),
        None => {
            let (word, number) = line.strip_prefix("# ").or(line.strip_prefix("ℹ "))?.split_once(' ')?;
            (word, number.trim().parse().ok()?)
        }
    };
    match word {
        "PASS" | "pass" => Some(passed(number)),
        "FAIL" | "fail" | "cancelled" => Some(failed(number)),
        "SKIP" | "skip" | "skipped" | "todo" => Some(skipped(number)),
        _ => None,
    }
}

/// Maven's `Tests run: 4, Failures: 1, Errors: 0, Skipped: 1`. The similar line for each class is not counted, because
/// the elapsed time that follows its counts does not parse.
fn surefire(line: &str) -> Option<TestCounts> {
    let fields = line.split_once("Tests run: ")?.1.split(", ");
    let numbers = fields.map(|field| field.rsplit(": ").next()?.parse().ok()).collect::<Option<Vec<u32>>>()?;
    let [total, failures, errors, skips, ..] = numbers[..] else { return None };
    Some(out_of(total, failed(failures) + failed(errors) + skipped(skips)))
}

/// A list like `3 passed, 1 skipped in 0.2s`, as Cargo, nextest, pytest, Jest, Vitest, Mocha, AVA, Playwright, RSpec,
/// Minitest and Jasmine print.
fn list(line: &str) -> Option<TestCounts> {
    let after_label = (line.strip_prefix("test result: ").and_then(|rest| Some(rest.split_once(". ")?.1)))
        .or_else(|| line.strip_prefix("Tests:").or(line.strip_prefix("Tests ")))
        .or_else(|| Some(line.strip_prefix("Summary [")?.split_once(" run: ")?.1));
    let (mut counts, mut total, mut names_outcome, mut names_failures) = (TestCounts::default(), None, false, false);
    for item in after_label.unwrap_or(line).split([',', ';', '|']).map(str::trim) {
        let Some((number, words)) =
            item.split_once(' ').and_then(|(number, words)| Some((number.parse().ok()?, words)))
        else {
            // Cargo ends its list with the time.
            after_label?;
            continue;
        };
        let label = words.split(" in ").next()?.split(" (").next()?;
        let label = label.strip_prefix("tests ").or(label.strip_prefix("test ")).unwrap_or(label);
        names_outcome |= ["passed", "passing", "failed", "failing", "skipped", "pending", "xfailed"].contains(&label);
        names_failures |= label.starts_with("failure");
        match label {
            "passed" | "passing" | "xpassed" | "flaky" => counts = counts + passed(number),
            "failed" | "failing" | "failure" | "failures" | "error" | "errors" => counts = counts + failed(number),
            "skipped" | "skips" | "ignored" | "pending" | "pendings" | "omissions" | "todo" | "xfailed"
            | "pending spec" | "pending specs" => counts = counts + skipped(number),
            "example" | "examples" | "runs" | "tests" | "spec" | "specs" => total = Some(number),
            _ => {}
        }
    }
    match total {
        Some(total) if names_failures => Some(out_of(total, counts)),
        _ => names_outcome.then_some(counts),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn count(output: &str) -> Option<[u32; 3]> {
        let mut tally = Tally::default();
        output.lines().for_each(|line| tally.read(line));
        tally.counts.map(|counts| [counts.passed, counts.failed, counts.skipped])
    }

    #[test]
    fn each_runners_summary_is_counted() {
        for output in [
            "test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured; 9 filtered out; finished in 0.00s\n\
             test result: FAILED. 2 passed; 2 failed; 0 ignored; 0 measured; 0 filtered out; finished in 0.01s",
            "     Summary [   0.01s] 7 tests run: 5 passed, 2 failed, 1 skipped",
            "==== 1 failed, 5 passed, 1 xfailed, 4 deselected, 3 warnings, 1 error in 65.2s (0:01:05) ====",
            "Ran 8 tests in 0.002s\n\nFAILED (failures=1, errors=1, skipped=1)",
            "Test Suites: 1 failed, 2 passed, 3 total\nTests:       2 failed, 1 skipped, 5 passed, 8 total",
            " Test Files  1 failed (1)\n      Tests  2 failed | 5 passed | 1 skipped (8)",
            "  5 passing (12ms)\n  1 pending\n  2 failing",
            "  5 tests passed\n  2 tests failed\n  1 test skipped",
            "ℹ tests 8\nℹ suites 1\nℹ pass 5\nℹ fail 2\nℹ cancelled 0\nℹ skipped 1\nℹ todo 0",
            "# tests 8\n# pass  5\n# fail  2\n# skip 1",
            "[INFO] Tests run: 8, Failures: 1, Errors: 1, Skipped: 1, Time elapsed: 0.1 s -- in ATest\n\
             [ERROR] Tests run: 8, Failures: 1, Errors: 1, Skipped: 1",
            "75% tests passed, 2 tests failed out of 8\nThe following tests did not run:\n\t  3 - c (Skipped)",
            "8 examples, 2 failures, 1 pending",
            "8 runs, 20 assertions, 1 failures, 1 errors, 1 skips",
            &("--- PASS: TestA (0.00s)\n".repeat(5)
                + "    --- FAIL: TestB/x (0s)\n--- FAIL: TestB (0s)\n--- SKIP: C (0s)"),
        ] {
            assert_eq!(count(output), Some([5, 2, 1]), "{output}");
        }
        assert_eq!(count("100% tests passed out of 4"), Some([4, 0, 0]));
    }

    #[test]
    fn other_lines_with_numbers_are_not() {
        let output =
            "Found 2 errors in 1 file\n0 errors, 3 warnings\n3 passed the exam\nOK\n--- a/file: x\n# pass it on";
        assert_eq!(count(output), None);
    }
}
