//! Works out a repository's set-up and checks from the files at its root.

use std::path::Path;

use drover::{limits, text};
use jiff::tz::TimeZone;

#[derive(Debug, Default, PartialEq)]
pub struct Detected {
    pub setup: Vec<String>,
    pub checks: Vec<String>,
}

struct Root<'a>(&'a Path);

impl Root<'_> {
    fn has(&self, name: &str) -> bool {
        self.0.join(name).exists()
    }

    fn read(&self, name: &str) -> String {
        text::read_file(&self.0.join(name), limits::BODY).unwrap_or_default()
    }

    /// The text of each Python test file in `folder`.
    fn python_tests(&self, folder: &str) -> Vec<String> {
        let entries = self.0.join(folder).read_dir().into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        let tests = names.filter(|name| name.starts_with("test") && name.ends_with(".py"));
        tests.map(|name| self.read(&format!("{folder}/{name}"))).collect()
    }
}

impl Detected {
    pub fn in_folder(folder: &Path) -> Self {
        let (root, mut found) = (Root(folder), Self::default());
        found.cargo(&root);
        found.node(&root);
        found.python(&root);
        found.go(&root);
        // A Makefile beside another tool mostly wraps it, and the tests would run twice.
        if found.checks.is_empty() {
            found.make(&root);
        }
        found
    }

    fn cargo(&mut self, root: &Root) {
        if root.has("Cargo.toml") {
            let is_workspace = root.read("Cargo.toml").lines().any(|line| line.trim_start().starts_with("[workspace"));
            self.checks.push(if is_workspace { "cargo test --workspace" } else { "cargo test" }.into());
        }
    }

    fn node(&mut self, root: &Root) {
        let Ok(package) = serde_json::from_str::<serde_json::Value>(&root.read("package.json")) else { return };
        let manager = package["packageManager"].as_str().unwrap_or_default();
        let (tool, install) = if root.has("pnpm-lock.yaml") {
            ("pnpm", "pnpm install --frozen-lockfile")
        } else if root.has("yarn.lock") {
            (
                "yarn",
                if root.has(".yarnrc.yml") { "yarn install --immutable" } else { "yarn install --frozen-lockfile" },
            )
        } else if root.has("package-lock.json") || root.has("npm-shrinkwrap.json") {
            ("npm", "npm ci")
        } else if manager.starts_with("pnpm@") {
            ("pnpm", "pnpm install --no-lockfile")
        } else {
            // A new lock file would end up in the change.
            ("npm", "npm install --no-package-lock")
        };
        let needs = |key| package[key].as_object().is_some_and(|packages| !packages.is_empty());
        if needs("dependencies")
            || needs("devDependencies")
            || !package["workspaces"].is_null()
            || install == "npm ci"
            || tool != "npm"
        {
            self.setup.push(install.into());
        }
        for script in ["lint", "typecheck", "test"] {
            // `npm init` writes a test script that always fails.
            if package["scripts"][script].as_str().is_some_and(|command| !command.contains("no test specified")) {
                self.checks.push(if script == "test" {
                    format!("{tool} test")
                } else {
                    format!("{tool} run {script}")
                });
            }
        }
    }

    fn python(&mut self, root: &Root) {
        let manifests =
            ["pyproject.toml", "setup.cfg", "setup.py", "tox.ini", "requirements.txt", "requirements-dev.txt"];
        let uses_pytest = ["pytest.ini", "conftest.py", "tests/conftest.py"].iter().any(|name| root.has(name))
            || manifests.iter().any(|name| root.read(name).contains("pytest"));
        let test_folder = ["tests", "test", "."].into_iter().find(|folder| !root.python_tests(folder).is_empty());
        let uses_unittest = |folder| root.python_tests(folder).iter().all(|test| test.contains("TestCase"));
        let tests = match test_folder {
            Some(folder) if !uses_pytest && uses_unittest(folder) => format!("unittest discover -s {folder}"),
            None if !(uses_pytest || (root.has("pyproject.toml") && root.has("tests"))) => return,
            // Only pytest finds tests that are plain functions.
            _ => "pytest".into(),
        };
        let (install, python) = if root.has("uv.lock") {
            (Some("uv sync --frozen"), "uv run python")
        } else if root.has("poetry.lock") {
            (Some("poetry install"), "poetry run python")
        } else {
            (None, "python3")
        };
        self.setup.extend(install.map(String::from));
        self.checks.push(format!("{python} -m {tests}"));
    }

    fn go(&mut self, root: &Root) {
        if root.has("go.mod") {
            self.checks.extend(["go vet ./...".into(), "go test ./...".into()]);
        }
    }

    fn make(&mut self, root: &Root) {
        let makefile = ["GNUmakefile", "makefile", "Makefile"].map(|name| root.read(name)).join("\n");
        let rules =
            makefile.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| line.split_once(':'));
        let rules =
            rules.filter(|(names, rest)| !names.contains('=') && !rest.trim_start_matches(':').starts_with('='));
        let targets: Vec<&str> = rules.flat_map(|(names, _)| names.split_whitespace()).collect();
        self.checks
            .extend(["test", "check"].iter().find(|name| targets.contains(name)).map(|name| format!("make {name}")));
    }

    pub fn to_toml(&self) -> String {
        let list = |commands: &[String]| toml::Value::from(commands.to_vec());
        let zone = TimeZone::system();
        let zone = zone.iana_name().filter(|name| TimeZone::get(name).is_ok()).unwrap_or("UTC");
        format!(
            "# Drover's settings for this repository. Every key is optional.\n\n\
             # Shell commands that prepare a new worktree.\nsetup = {}\n\n\
             # Shell commands that a change must pass. With none, tasks are delivered as \"unverified\".\nchecks = {}\n\n\
             # Wait for a person to approve each plan.\napprove_plan = false\n\n[log]\ntimezone = {}\n",
            list(&self.setup),
            list(&self.checks),
            toml::Value::from(zone),
        )
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use drover::settings::Settings;

    use super::*;

    fn detect(files: &[(&str, &str)]) -> Detected {
        let root = tempfile::tempdir().unwrap();
        for (name, content) in files {
            let path = root.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, content).unwrap();
        }
        Detected::in_folder(root.path())
    }

    #[test]
    fn each_language_at_the_root_adds_its_checks() {
        let found = detect(&[("Cargo.toml", "[workspace]"), ("go.mod", ""), ("Makefile", "test:")]);
        assert_eq!(found.checks, ["cargo test --workspace", "go vet ./...", "go test ./..."]);
        assert_eq!(detect(&[("README.md", "")]), Detected::default());
    }

    #[test]
    fn the_lock_file_picks_the_package_manager() {
        let package = ("package.json", "\u{feff}{\"scripts\": {\"test\": \"vitest\", \"lint\": \"eslint .\"}}");
        let found = detect(&[package, ("pnpm-lock.yaml", "")]);
        assert_eq!(found.setup, ["pnpm install --frozen-lockfile"]);
        assert_eq!(found.checks, ["pnpm run lint", "pnpm test"]);
        assert_eq!(detect(&[package, ("package-lock.json", "")]).setup, ["npm ci"]);
        assert_eq!(detect(&[package, ("yarn.lock", "")]).checks, ["yarn run lint", "yarn test"]);
    }

    #[test]
    fn npms_placeholder_is_no_check() {
        let package = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
        assert_eq!(detect(&[("package.json", package)]), Detected::default());
    }

    #[test]
    fn python_tests_get_a_runner_that_finds_them() {
        assert_eq!(
            detect(&[("tests/test_a.py", "class A(TestCase): pass")]).checks,
            ["python3 -m unittest discover -s tests"]
        );
        assert_eq!(detect(&[("tests/test_a.py", "def test_a(): pass")]).checks, ["python3 -m pytest"]);
        assert_eq!(detect(&[("pyproject.toml", "[tool.pytest]"), ("uv.lock", "")]).checks, ["uv run python -m pytest"]);
    }

    #[test]
    fn only_a_rule_counts_as_a_make_target() {
        assert_eq!(
            detect(&[("Makefile", "test := 1\n.PHONY: test\nlint check: all\n\ttest: x")]).checks,
            ["make check"]
        );
    }

    #[test]
    fn what_is_written_reads_back() {
        let found = Detected { setup: vec![], checks: vec!["echo \"it's\"".into()] };
        let settings = Settings::parse(&found.to_toml()).unwrap();
        assert_eq!(settings.checks[0].run, "echo \"it's\"");
        assert_eq!(settings.log.timezone, TimeZone::system().iana_name().unwrap_or("UTC"));
    }
}
