//! Detects the setup and checks of npm, pnpm and yarn projects.

use serde_json::Value;

use super::{Detected, Root};

/// The scripts that a package manager runs as it installs.
const INSTALL_SCRIPTS: [&str; 5] = ["preinstall", "install", "postinstall", "prepare", "prepublish"];
/// Install scripts that read no source file: they set up git's hooks, or refuse another package manager.
const HARMLESS_SCRIPTS: [&str; 5] = ["husky", "simple-git-hooks", "lefthook", "git config", "npx only-allow"];

pub fn detect(root: &Root, found: &mut Detected) {
    let package = read_package(root, "package.json");
    if package.is_null() {
        return;
    }
    let manager = package["packageManager"].as_str().unwrap_or_default();
    let (tool, install, lockfile) = if root.has("pnpm-lock.yaml") {
        ("pnpm", "pnpm install --frozen-lockfile", Some("pnpm-lock.yaml"))
    } else if root.has("yarn.lock") && root.read("yarn.lock").contains("__metadata:") {
        ("yarn", "yarn install --immutable", Some("yarn.lock"))
    } else if root.has("yarn.lock") {
        ("yarn", "yarn install --frozen-lockfile", Some("yarn.lock"))
    } else if let Some(lockfile) = ["package-lock.json", "npm-shrinkwrap.json"].into_iter().find(|it| root.has(it)) {
        ("npm", "npm ci", Some(lockfile))
    } else if manager.starts_with("pnpm@") || root.has("pnpm-workspace.yaml") {
        ("pnpm", "pnpm install --no-lockfile", None)
    } else if manager.starts_with("yarn@") {
        ("yarn", "yarn install", None)
    } else {
        ("npm", "npm install --no-package-lock", None)
    };

    let script = |name: &str| package["scripts"][name].as_str();
    let tests = test_script(&package);
    let test_scripts = [tests, script("pretest"), script("posttest")].map(Option::unwrap_or_default).join(" ");
    let before = found.checks.len();
    // Tests often load what the build writes.
    for name in ["build", "lint", "typecheck"].into_iter().filter(|name| script(name).is_some()) {
        if !test_scripts.split_whitespace().any(|word| word == name) {
            found.add_optional(format!("{tool} run {name}"));
        }
    }
    if tests.is_some() {
        found.add_tests(format!("{tool} test"));
    } else if root.ending_in("/package.json").any(|path| test_script(&read_package(root, path)).is_some()) {
        if root.has("pnpm-workspace.yaml") {
            found.add_tests("pnpm --recursive test");
        } else if !package["workspaces"].is_null() {
            // Yarn 1 fails on a package without the script, and npm can run the scripts of what it has installed.
            let is_modern_yarn = root.has(".yarnrc.yml");
            found.add_tests(if is_modern_yarn {
                "yarn workspaces foreach --all run test"
            } else {
                "npm test --workspaces --if-present"
            });
        }
    }
    // The install step is added even if there is no dependency yet, since a task may add the first.
    if found.checks.len() > before || lockfile.is_some() {
        let inputs: Vec<&str> =
            ["package.json"].into_iter().chain(lockfile).chain(root.has("patches").then_some("patches")).collect();
        found.add_setup(install, (!install_reads_source(root)).then_some(&inputs));
    }
}

fn read_package(root: &Root, path: &str) -> Value {
    serde_json::from_str(&root.read(path)).unwrap_or_default()
}

/// Returns the test script, unless it is the placeholder from `npm init`, which always fails.
fn test_script(package: &Value) -> Option<&str> {
    package["scripts"]["test"].as_str().filter(|command| !command.contains("no test specified"))
}

fn install_reads_source(root: &Root) -> bool {
    let is_harmless = |part: &str| HARMLESS_SCRIPTS.iter().any(|start| part.trim().starts_with(start));
    let reads_source = |path| {
        let (text, package) = (root.read(path), read_package(root, path));
        let mut scripts = INSTALL_SCRIPTS.iter().filter_map(|name| package["scripts"][name].as_str());
        // A dependency on a folder may be installed as a copy.
        text.contains("\"file:")
            || text.contains("\"injected\"")
            || scripts.any(|script| !script.split([';', '&']).filter(|it| !it.is_empty()).all(is_harmless))
    };
    root.ending_in("binding.gyp").next().is_some() || root.ending_in("package.json").any(reads_source)
}
