//! Counts tests from the JUnit reports that a check writes. A task's code wrote them, so they may be anything.

use std::{
    collections::BTreeMap,
    io::Read,
    path::{Path, PathBuf},
    thread,
    time::SystemTime,
};

use drover::{artefact::TestCounts, limits, paths, settings};
use junit_parser::{TestStatus, TestSuite};
use walkdir::{DirEntry, WalkDir};

use crate::worker::data;

/// The parser recurses into nested suites. This limit and `PARSER_STACK` keep the deepest report within its stack.
const MAX_SUITES: usize = 20_000;
const PARSER_STACK: usize = 512 << 20;

/// The files that match a check's `report` at one moment, each with the time of its last change.
pub struct Reports {
    tree: PathBuf,
    pattern: String,
    found: BTreeMap<PathBuf, SystemTime>,
}

impl Reports {
    pub fn find(tree: PathBuf, pattern: String) -> Self {
        let wanted = settings::globs(std::slice::from_ref(&pattern)).unwrap_or_default();
        let is_searched = |entry: &DirEntry| {
            let name = entry.file_name().to_string_lossy();
            name != ".git" && (!paths::is_tool_output(&name) || pattern.contains(&*name))
        };
        let files = WalkDir::new(&tree).into_iter().filter_entry(is_searched).flatten().filter_map(|entry| {
            let path = entry.path().strip_prefix(&tree).ok().filter(|path| wanted.is_match(path))?;
            Some((path.to_owned(), data::change_time(&entry.metadata().ok().filter(|found| found.is_file())?)))
        });
        Self { found: files.collect(), tree, pattern }
    }

    /// Counts the tests in the reports that were written since `self` was made, so that a committed report is not
    /// mistaken for the check's. The error is a sentence to show to users.
    pub fn count_new(self) -> Result<TestCounts, String> {
        let now = Self::find(self.tree, self.pattern);
        let written = now.found.iter().filter(|(path, time)| self.found.get(*path) != Some(time));
        let counts = written.map(|(path, _)| {
            count(&now.tree, path).map_err(|cause| format!("The report {} cannot be read: {cause}.", path.display()))
        });
        let sum = counts.reduce(|sum, more| Ok(sum? + more?));
        sum.unwrap_or_else(|| {
            Err(format!("The check wrote no report at {}; fix its `report` or its command.", now.pattern))
        })
    }
}

fn count(tree: &Path, path: &Path) -> Result<TestCounts, String> {
    let mut xml = Vec::new();
    let read =
        data::open_within(tree, path).and_then(|file| file.take(limits::TEST_REPORT as u64 + 1).read_to_end(&mut xml));
    if read.map_err(|error| error.to_string())? > limits::TEST_REPORT {
        return Err(format!("it is over the limit of {}", limits::display(limits::TEST_REPORT)));
    }
    let xml = drover::text::decode(&xml).map_err(|error| error.to_string())?;
    if xml.matches("<testsuite").count() > MAX_SUITES {
        return Err(format!("it has over {MAX_SUITES} suites"));
    }
    let parse = move || match junit_parser::from_reader(xml.as_bytes()) {
        Ok(report) => Ok(count_suites(&report.suites)),
        Err(error) => Err(format!("it is no JUnit XML ({error})")),
    };
    let parser = thread::Builder::new().stack_size(PARSER_STACK).spawn(parse).map_err(|error| error.to_string())?;
    parser.join().unwrap_or_else(|_| Err("it is no JUnit XML".to_owned()))
}

/// Counts individual test cases, because many runners leave the suites' totals out or get them wrong.
fn count_suites(suites: &[TestSuite]) -> TestCounts {
    let mut counts = TestCounts::default();
    for suite in suites {
        counts = counts + count_suites(&suite.suites);
        for case in &suite.cases {
            match case.status {
                TestStatus::Success => counts.passed += 1,
                TestStatus::Error(_) | TestStatus::Failure(_) => counts.failed += 1,
                TestStatus::Skipped(_) => counts.skipped += 1,
            }
        }
    }
    counts
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    fn count_written(write: impl FnOnce(&Path)) -> Result<TestCounts, String> {
        let tree = tempfile::tempdir().unwrap();
        fs::write(tree.path().join("committed.xml"), "<testsuite><testcase name='old'/></testsuite>").unwrap();
        let before = Reports::find(tree.path().into(), "*.xml".into());
        write(&tree.path().join("new.xml"));
        before.count_new()
    }

    #[test]
    fn only_what_the_check_wrote_is_counted_however_it_was_saved() {
        let xml = "\u{feff}<?xml version='1.0'?>\r\n<testsuites><testsuite><testcase name='a'/><testsuite>\
                   <testcase name='b'><failure/></testcase><testcase name='c'><skipped/></testcase>\
                   </testsuite></testsuite></testsuites>";
        for bytes in [xml.into(), xml.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()] {
            let counts = count_written(|path| fs::write(path, bytes).unwrap());
            assert_eq!(counts, Ok(TestCounts { passed: 1, failed: 1, skipped: 1 }));
        }
    }

    #[test]
    fn a_report_that_is_missing_huge_deep_or_no_xml_is_named() {
        let error = |write: &dyn Fn(&Path)| count_written(write).unwrap_err();
        assert!(error(&|_| ()).contains("wrote no report at *.xml"));
        assert!(error(&|path| std::os::unix::fs::symlink("committed.xml", path).unwrap()).contains("wrote no report"));
        assert!(error(&|path| fs::File::create(path).unwrap().set_len(4 << 30).unwrap()).contains("over the limit"));
        assert!(error(&|path| fs::write(path, "3 passed").unwrap()).contains("new.xml cannot be read: it is no JUnit"));
        assert!(error(&|path| fs::write(path, "<testsuite>".repeat(MAX_SUITES)).unwrap()).contains("no JUnit XML"));
        assert!(error(&|path| fs::write(path, "<testsuite>".repeat(MAX_SUITES + 1)).unwrap()).contains("suites"));
    }
}
