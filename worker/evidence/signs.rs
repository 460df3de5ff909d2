//! Infers from a failed check's output why it failed, for the causes that change what drover does next.

use drover::{artefact::CheckRun, paths};

/// What a launcher prints when it lacks the tool that it is to start.
const MISSING_TOOL: [&str; 4] =
    ["error: no such command", "error: Failed to spawn", "Command not found: ", "is not installed for the toolchain"];

/// What compilers and loaders print when code does not build or load.
const BUILD_ERRORS: [&str; 15] = [
    "could not compile",
    "[build failed]",
    "COMPILATION ERROR",
    "Compilation failed",
    "error TS",
    "ImportError",
    "ModuleNotFoundError",
    "during collection",
    "Cannot find module",
    "does not provide an export named",
    "Failed to resolve import",
    "LoadError",
    "undefined reference to",
    "error: implicit declaration",
    "Test suite failed to run",
];

/// Whether the check's program is missing on this worker. A missing file of the repository's own does not count,
/// since writing it can be the task.
pub fn cannot_start(check: &CheckRun) -> bool {
    if !check.has_failed() || check.tests.is_some() {
        return false;
    }
    let output = check.end_of_output();
    let lacks_program = check.exit_code == Some(127) || output.contains("] Error 127");
    output.lines().any(|line| match line.split_once(": No module named ") {
        // `python -m` begins this line with its own path, while a failed import begins it with an exception's name.
        Some((before, _)) => !before.ends_with("Error"),
        None => MISSING_TOOL.iter().any(|sign| line.contains(sign)) || (lacks_program && names_missing_program(line)),
    })
}

fn names_missing_program(line: &str) -> bool {
    // A program in `build/` is the repository's own, and a broken build can be the task.
    let is_environment = |part: &str| part == "venv" || paths::is_tool_output(part);
    let is_installed = |path: &str| path.starts_with('/') || path.split('/').any(is_environment);
    let Some((before, what)) = line.rsplit_once(": ") else { return false };
    let name = before.rsplit(": ").next().unwrap_or_default();
    let is_in_repository = (name.contains('/') || name.ends_with(".sh")) && !is_installed(name);
    let is_missing = ["not found", "command not found", "No such file or directory"].contains(&what);
    (is_missing && !is_in_repository) || name == "command not found"
}

/// Whether the check failed before any test could, because code did not compile or load.
pub fn fails_to_build(check: &CheckRun) -> bool {
    let is_from_c_compiler =
        |line: &str| line.contains(": error: ") && line.split(':').nth(1).is_some_and(|it| it.parse::<u32>().is_ok());
    BUILD_ERRORS.iter().any(|sign| check.output.contains(sign))
        || (check.tests.is_none() && check.output.lines().any(is_from_c_compiler))
}

#[cfg(test)]
mod tests {
    use drover::artefact::CheckStatus;

    use super::*;

    #[test]
    fn a_missing_program_is_told_from_a_missing_file_of_the_repository() {
        let cannot_start = |(code, output): &(i32, &str)| {
            let (status, exit_code, output) = (CheckStatus::Failed, Some(*code), (*output).to_owned());
            cannot_start(&CheckRun { status, exit_code, output, ..CheckRun::skipped("") })
        };
        for case in [
            (127, "sh: 1: uv: not found"),
            (127, "> jest\nbash: line 1: jest: command not found\nnpm error code 127"),
            (127, "sh: 1: .venv/bin/pytest: not found"),
            (127, "/usr/bin/env: 'node': No such file or directory"),
            (127, "bundler: command not found: rspec"),
            (2, "make: shellcheck: No such file or directory\nmake: *** [Makefile:2: test] Error 127"),
            (1, "/usr/bin/python3: No module named pytest"),
            (101, "error: no such command: `nextest`"),
        ] {
            assert!(cannot_start(&case), "{case:?}");
        }
        for case in [
            (127, "sh: 1: ./run: not found"),
            (127, "sh: 1: build/app: not found"),
            (127, "bash: test.sh: No such file or directory"),
            (1, "ModuleNotFoundError: No module named 'shop'"),
            (1, "cat: work.txt: No such file or directory"),
        ] {
            assert!(!cannot_start(&case), "{case:?}");
        }
    }
}
