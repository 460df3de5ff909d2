//! Tests of what is detected from each kind of repository.

use std::fs;

use drover::settings::Settings;

use super::*;

fn detect(files: &[(&str, &str)]) -> Detected {
    let root = tempfile::tempdir().unwrap();
    crate::repo::git([OsStr::new("init"), root.path().as_os_str()]).unwrap();
    for (name, content) in files {
        let path = root.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
    Detected::in_folder(root.path()).unwrap()
}

#[test]
fn each_language_at_the_root_adds_its_checks() {
    let found = detect(&[("Cargo.toml", "[workspace]"), ("go.mod", ""), ("pom.xml", ""), ("Makefile", "test:")]);
    assert_eq!(
        found.commands(),
        ["cargo test --workspace", "go vet ./...", "go test -v -count=1 ./...", "mvn --batch-mode test"]
    );
    assert_eq!(detect(&[("build.gradle.kts", ""), ("gradlew", "")]).commands(), ["sh gradlew --no-daemon test"]);
    assert_eq!(detect(&[("Gemfile", ""), ("spec/a_spec.rb", "")]).commands(), ["bundle exec rspec"]);
    assert_eq!(detect(&[("README.md", ""), ("docs/tools/test_links.py", "")]).checks, []);
}

#[test]
fn cmakes_suite_is_switched_on_and_preferred_to_make() {
    let script = "option(LIB_BUILD_TESTS \"Tests\" OFF)\nOPTION (LIB_FUZZ_TEST \"\" OFF)\nadd_subdirectory(tests)";
    let found = detect(&[("CMakeLists.txt", script), ("tests/CMakeLists.txt", "ADD_TEST(a a)"), ("Makefile", "test:")]);
    assert!(matches!(found.commands()[..], [only] if only.starts_with("cmake -S . -B build -DLIB_BUILD_TESTS=ON && ")));
    assert_eq!(detect(&[("CMakeLists.txt", "project(a)"), ("Makefile", "test:")]).commands(), ["make test"]);
}

#[test]
fn only_a_rule_counts_as_a_make_target() {
    assert_eq!(
        detect(&[("Makefile", "test := 1\n.PHONY: test\nlint check: all\n\ttest: x")]).commands(),
        ["make check"]
    );
}

#[test]
fn the_lock_file_picks_the_package_manager() {
    let package = ("package.json", "\u{feff}{\"scripts\": {\"test\": \"vitest\", \"lint\": \"eslint .\"}}");
    let found = detect(&[package, ("pnpm-lock.yaml", "")]);
    assert_eq!(found.setup, ["pnpm install --frozen-lockfile"]);
    assert_eq!(found.commands(), ["pnpm run lint", "pnpm test"]);
    assert_eq!(detect(&[package, ("package-lock.json", "")]).setup, ["npm ci"]);
    assert_eq!(detect(&[package, ("yarn.lock", "__metadata:")]).setup, ["yarn install --immutable"]);
    let placeholder = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    assert_eq!(detect(&[("package.json", placeholder)]).checks, []);
}

#[test]
fn the_tests_of_a_workspaces_packages_are_run_if_its_root_has_none() {
    let inner = ("packages/a/package.json", r#"{"scripts": {"test": "jest"}}"#);
    let npm = detect(&[("package.json", r#"{"workspaces": ["packages/*"]}"#), inner]);
    assert_eq!(npm.commands(), ["npm test --workspaces --if-present"]);
    let pnpm = detect(&[("package.json", "{}"), ("pnpm-workspace.yaml", ""), inner]);
    assert_eq!(pnpm.commands(), ["pnpm --recursive test"]);
}

#[test]
fn setup_when_is_written_only_if_setup_reads_no_source() {
    let with_script = |script: &str| {
        let package = format!(r#"{{"scripts": {{"test": "jest", "prepare": "{script}"}}}}"#);
        detect(&[("package.json", &package), ("Cargo.toml", "")]).setup_when
    };
    assert_eq!(with_script("husky install").unwrap(), ["Cargo.lock", "Cargo.toml", "package.json"]);
    assert_eq!(with_script("husky && tsc"), None);
    assert_eq!(detect(&[("setup.py", "pytest")]).setup_when.unwrap(), ["setup.py"]);
    assert_eq!(detect(&[("setup.py", "pytest"), ("fast.pyx", "")]).setup_when, None);
    let with_list = |list| detect(&[("requirements.txt", list), ("more.txt", ""), ("test_a.py", "")]).setup_when;
    assert_eq!(with_list("# ./a\n-e ./libs/core\nb @ https://b.test/b.zip").unwrap(), ["requirements.txt"]);
    assert_eq!(["./libs/core", "libs/core", "a @ file:///a", "-r more.txt"].map(with_list), [None, None, None, None]);
    let sources = "[tool.uv.sources]\ncore = { path = 'libs/core' }";
    assert_eq!(detect(&[("pyproject.toml", sources), ("test_a.py", "")]).setup_when, None);
}

#[test]
fn python_tests_get_a_runner_that_finds_them() {
    let runner = |files: &[(&str, &str)]| detect(files).commands()[0].replace(". .venv/bin/activate && ", "");
    assert_eq!(runner(&[("tests/test_a.py", "class A(TestCase): pass")]), "python -m unittest discover -s tests");
    assert_eq!(
        runner(&[("tests/test_a.py", "def test_a(): pass"), ("src/a.py", "")]),
        "PYTHONPATH=src python -m pytest"
    );
}

#[test]
fn python_gets_its_own_environment_with_what_the_tests_need() {
    let install = |files: &[(&str, &str)]| detect(&[files, &[("tests/test_a.py", "")]].concat()).setup.pop().unwrap();
    let project = "[project]\nname = 'a'\noptional-dependencies = { docs = [], dev = [], test = [] }";
    assert_eq!(install(&[("pyproject.toml", project)]), ".venv/bin/pip install -e '.[test]' pytest");
    assert_eq!(install(&[("pyproject.toml", project), ("uv.lock", "")]), "uv sync --extra test");
    assert_eq!(install(&[("poetry.lock", "")]), ". .venv/bin/activate && poetry install --all-extras");
    let lists = [("requirements.txt", ""), ("requirements-dev.txt", ""), ("docs/requirements.txt", "")];
    assert_eq!(install(&lists), ".venv/bin/pip install -r requirements-dev.txt -r requirements.txt pytest");
    let tox = "[testenv]\ndeps =\n    mock>=4\n    py27: six\ncommands = pytest";
    assert_eq!(install(&[("tox.ini", tox)]), ".venv/bin/pip install 'mock>=4' pytest");
}

#[test]
fn what_is_written_reads_back() {
    let mut found = detect(&[("build.gradle", ""), ("Cargo.toml", "")]);
    found.add_tests("echo \"it's\"");
    let settings = Settings::parse(&found.to_toml()).unwrap();
    assert_eq!(settings.checks.iter().map(|check| &*check.run).collect::<Vec<_>>(), found.commands());
    assert_eq!((&settings.checks[1].report, Some(settings.setup_when)), (&found.checks[1].report, found.setup_when));
    assert_eq!(settings.log.timezone, TimeZone::system().iana_name().unwrap_or("UTC"));
}
