//! Detects the setup and checks of uv, Poetry and pip projects. Each gets an environment in `.venv`, so that tests
//! never load a copy that is installed elsewhere.

use std::path::Path;

use drover::paths;

use super::{Detected, Root};
use crate::output::format::shell_word;

const MANIFESTS: [&str; 4] = ["pyproject.toml", "setup.cfg", "setup.py", "tox.ini"];
const NAMES_FOR_TESTS: [&str; 3] = ["test", "tests", "testing"];
const NAMES_FOR_DEVELOPMENT: [&str; 3] = ["dev", "develop", "development"];
/// An editable install compiles files with these extensions once, and does not pick up later changes.
const COMPILED: [&str; 5] = [".c", ".cpp", ".pyx", ".rs", ".f90"];
/// Tests may start the project's own commands, so the environment must be on the PATH.
const ACTIVATE: &str = ". .venv/bin/activate &&";

struct Project<'a> {
    root: &'a Root<'a>,
    pyproject: toml::Value,
    /// The text of all manifests and lists of requirements.
    declared: String,
}

pub fn detect(root: &Root, found: &mut Detected) {
    let lists = requirement_lists(root);
    let project = Project {
        root,
        pyproject: root.read("pyproject.toml").parse::<toml::Table>().unwrap_or_default().into(),
        declared: MANIFESTS.iter().chain(&lists).map(|path| root.read(path)).collect(),
    };
    let Some(runner) = project.runner() else { return };
    let needs_pytest = runner == "-m pytest";
    let (commands, lockfile) = if root.has("uv.lock") {
        (vec![project.uv_sync()], Some("uv.lock"))
    } else if root.has("poetry.lock") || !project.keys(&["tool", "poetry", "dependencies"]).is_empty() {
        // Poetry installs into whichever environment is active.
        (vec!["python3 -m venv .venv".into(), format!("{ACTIVATE} poetry install --all-extras")], Some("poetry.lock"))
    } else {
        (project.pip_install(&lists, needs_pytest), None)
    };
    let mut inputs: Vec<&str> =
        MANIFESTS[..3].iter().copied().chain(lockfile).filter(|it| root.has(it)).chain(lists).collect();
    if inputs.is_empty() {
        inputs.push("requirements.txt");
    }
    let is_compiled = project.is_package() && COMPILED.iter().any(|end| root.ending_in(end).next().is_some());
    let reads_more = is_compiled || project.installs_from_folder();
    for command in commands {
        found.add_setup(command, (!reads_more).then_some(&inputs));
    }
    let path = if !project.is_package() && root.has("src") { "PYTHONPATH=src " } else { "" };
    found.add_tests(format!("{ACTIVATE} {path}python {runner}"));
}

/// Returns the project's main requirements file, plus those for its tests or else those for development.
fn requirement_lists<'a>(root: &'a Root) -> Vec<&'a str> {
    let words = |path: &'a str| path.trim_end_matches(".txt").split(['/', '-', '_', '.']);
    let named = |names: &[&str]| -> Vec<&'a str> {
        let is_known = |word: &str| word == "requirements" || names.contains(&word);
        let is_list = |path: &&'a str| words(path).any(|word| word == "requirements") && words(path).all(is_known);
        root.ending_in(".txt").filter(is_list).collect()
    };
    let for_tests = named(&NAMES_FOR_TESTS);
    if for_tests.len() > named(&[]).len() { for_tests } else { named(&NAMES_FOR_DEVELOPMENT) }
}

impl Project<'_> {
    fn keys(&self, table: &[&str]) -> Vec<&str> {
        let found = table.iter().try_fold(&self.pyproject, |value, key| value.get(key));
        found.and_then(toml::Value::as_table).into_iter().flat_map(toml::Table::keys).map(String::as_str).collect()
    }

    fn is_package(&self) -> bool {
        self.root.has("setup.py") || !self.keys(&["project"]).is_empty() || !self.keys(&["build-system"]).is_empty()
    }

    /// Whether setup may copy a package of the repository's own, or read a list that is not known as a manifest.
    fn installs_from_folder(&self) -> bool {
        let is_local = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["-r" | "-c" | "--requirement" | "--constraint", list, ..] => {
                !self.root.ending_in(list.trim_start_matches(['.', '/'])).all(paths::is_manifest)
            }
            [first, ..] if first.starts_with(['#', '-']) => false,
            [first, ..] => {
                first.starts_with('.') || line.contains("file:") || (first.contains('/') && !first.contains(':'))
            }
            [] => false,
        };
        let mut lists =
            self.root.ending_in(".txt").filter(|path| paths::is_manifest(path) && !path.ends_with("CMakeLists.txt"));
        let tools = ["uv", "poetry"].iter().filter_map(|name| self.pyproject.get("tool")?.get(name));
        lists.any(|list| self.root.read(list).lines().any(is_local))
            || ["@ file:", "@ {root"].iter().any(|sign| self.declared.contains(sign))
            || tools.map(ToString::to_string).any(|settings| settings.contains("path = "))
    }

    /// The arguments of `python` that run the tests, if there are any.
    fn runner(&self) -> Option<String> {
        let is_test = |path: &&str| {
            let name = path.rsplit('/').next().unwrap_or(path);
            name.starts_with("test") || name.ends_with("_test.py")
        };
        let tests: Vec<&str> = self.root.ending_in(".py").filter(is_test).collect();
        let folder_of =
            |path: &str| Path::new(path).parent().map(|it| it.to_string_lossy().into_owned()).unwrap_or_default();
        let is_at_top = |path: &&str| ["", "test", "tests"].contains(&folder_of(path).as_str());
        let has_settings = ["pytest.ini", "conftest.py", "tests/conftest.py"].iter().any(|name| self.root.has(name));
        if has_settings || self.declared.contains("pytest") {
            return Some("-m pytest".into());
        }
        // With no Python manifest and no test at the top level, the files may be helpers of a project in another
        // language.
        if tests.is_empty() || (self.declared.is_empty() && !tests.iter().any(is_at_top)) {
            return None;
        }
        if self.root.has("manage.py") {
            return Some("manage.py test".into());
        }
        let folder = folder_of(tests[0]);
        let is_unittest =
            |path: &&str| is_at_top(path) && folder_of(path) == folder && self.root.read(path).contains("TestCase");
        Some(match folder.as_str() {
            // Only pytest finds tests that are plain functions, or that lie in several folders.
            _ if !tests.iter().all(is_unittest) => "-m pytest".into(),
            "" => "-m unittest discover".into(),
            _ if self.root.has(&format!("{folder}/__init__.py")) => format!("-m unittest discover -s {folder} -t ."),
            _ => format!("-m unittest discover -s {folder}"),
        })
    }

    /// The extras and the dependency groups that the tests need.
    fn extras_and_groups(&self) -> (Vec<&'static str>, Vec<&'static str>) {
        let (extras, groups) = (self.keys(&["project", "optional-dependencies"]), self.keys(&["dependency-groups"]));
        let older = ["setup.py", "setup.cfg"].map(|name| self.root.read(name)).concat();
        let older = older.split_once("extras_require").unwrap_or_default().1;
        let is_in_older = |name: &str| {
            [format!("\"{name}\":"), format!("'{name}':"), format!("\n{name} =")].iter().any(|it| older.contains(it))
        };
        let pick = |names: [&'static str; 3]| {
            let extras = names.into_iter().filter(|name| extras.contains(name) || is_in_older(name));
            (extras.collect::<Vec<_>>(), names.into_iter().filter(|name| groups.contains(name)).collect::<Vec<_>>())
        };
        let mut picked = pick(NAMES_FOR_TESTS);
        if picked.0.is_empty() && picked.1.is_empty() {
            picked = pick(NAMES_FOR_DEVELOPMENT);
        }
        picked.0.extend(extras.contains(&"all").then_some("all"));
        picked
    }

    fn uv_sync(&self) -> String {
        let (extras, groups) = self.extras_and_groups();
        let mut words = vec!["uv sync".to_owned()];
        words.extend((!self.keys(&["tool", "uv", "workspace"]).is_empty()).then(|| "--all-packages".to_owned()));
        words.extend(extras.iter().map(|name| format!("--extra {name}")));
        words.extend(groups.iter().filter(|name| **name != "dev").map(|name| format!("--group {name}")));
        words.join(" ")
    }

    fn pip_install(&self, lists: &[&str], needs_pytest: bool) -> Vec<String> {
        let (extras, groups) = self.extras_and_groups();
        let mut wanted: Vec<String> = lists.iter().map(|list| format!("-r {list}")).collect();
        wanted.extend(groups.iter().map(|name| format!("--group {name}")));
        if self.is_package() {
            wanted.push(if extras.is_empty() { "-e .".into() } else { format!("-e '.[{}]'", extras.join(",")) });
        }
        if extras.is_empty() && groups.is_empty() && lists.iter().all(|list| *list == "requirements.txt") {
            wanted.extend(tox_dependencies(&self.root.read("tox.ini")).map(|name| shell_word(name).to_string()));
        }
        let plugins = [("pytest", needs_pytest), ("pytest-cov", needs_pytest && self.declared.contains("--cov"))];
        for (name, _) in plugins.into_iter().filter(|(_, is_needed)| *is_needed) {
            wanted.extend((!wanted.iter().any(|it| it == name)).then(|| name.to_owned()));
        }
        if wanted.is_empty() {
            return vec!["python3 -m venv --without-pip .venv".into()];
        }
        // Dependency groups need pip 25.1.
        let upgrade = (!groups.is_empty()).then(|| ".venv/bin/pip install 'pip>=25.1'".to_owned());
        let install = format!(".venv/bin/pip install {}", wanted.join(" "));
        ["python3 -m venv .venv".to_owned()].into_iter().chain(upgrade).chain([install]).collect()
    }
}

/// The packages that tox installs for every test environment.
fn tox_dependencies(settings: &str) -> impl Iterator<Item = &str> {
    let section = settings.split_once("[testenv]").unwrap_or_default().1.split("\n[").next().unwrap_or_default();
    let value = section.split_once("\ndeps").and_then(|(_, rest)| rest.split_once('=')).unwrap_or_default().1;
    let lines = value.lines().enumerate().take_while(|(number, line)| *number == 0 || line.starts_with([' ', '\t']));
    let is_plain = |line: &&str| line.starts_with(char::is_alphabetic) && !line.contains([':', '{', '#']);
    lines.map(|(_, line)| line.trim()).filter(is_plain)
}
