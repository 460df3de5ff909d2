//! Detects tools that build and test in one command: Cargo, Go, Maven, Gradle, CMake and Make.

use super::{Check, Detected, Root};

pub fn cargo(root: &Root, found: &mut Detected) {
    if root.has("Cargo.toml") {
        let is_workspace = root.read("Cargo.toml").lines().any(|line| line.trim_start().starts_with("[workspace"));
        found.add_setup("cargo fetch", Some(&["Cargo.toml", "Cargo.lock"]));
        found.add_tests(if is_workspace { "cargo test --workspace" } else { "cargo test" });
    }
}

pub fn go(root: &Root, found: &mut Detected) {
    if root.has("go.mod") {
        if root.has("go.sum") && !root.has("vendor") {
            found.add_setup("go mod download", Some(&["go.mod", "go.sum"]));
        }
        found.add_optional("go vet ./...");
        // Go lists its tests only with -v, and drover counts those lines. -count=1 disables Go's cache of results,
        // which misses the files that a test's child processes read.
        found.add_tests("go test -v -count=1 ./...");
    }
}

/// Maven and Gradle download what they need as they run, so they have no setup.
pub fn jvm(root: &Root, found: &mut Detected) {
    let program = |wrapper: &str, installed: &str| match root.has(wrapper) {
        true if which::which(root.folder.join(wrapper)).is_ok() => format!("./{wrapper}"),
        true => format!("sh {wrapper}"),
        false => installed.to_owned(),
    };
    if root.has("pom.xml") {
        found.add_tests(format!("{} --batch-mode test", program("mvnw", "mvn")));
    } else if ["build.gradle", "build.gradle.kts", "settings.gradle", "settings.gradle.kts"]
        .iter()
        .any(|it| root.has(it))
    {
        // Gradle prints no counts when all tests pass.
        let run = format!("{} --no-daemon test", program("gradlew", "gradle"));
        found.checks.push(Check { run, report: Some("**/build/test-results/**/*.xml".into()), is_optional: false });
    }
}

pub fn cmake(root: &Root, found: &mut Detected) {
    let has_tests = |path| {
        ["enable_testing", "add_test", "include(ctest"].iter().any(|it| root.read(path).to_lowercase().contains(it))
    };
    if !root.has("CMakeLists.txt") || !root.ending_in("CMakeLists.txt").any(has_tests) {
        return;
    }
    let script = root.read("CMakeLists.txt");
    let calls = script.lines().filter_map(|line| line.split_once('('));
    let options = calls.filter(|(name, _)| name.trim().eq_ignore_ascii_case("option"));
    let mut switches = String::new();
    for name in options.filter_map(|(_, arguments)| arguments.split_whitespace().next()) {
        let upper = name.to_uppercase();
        let is_for_tests = ["TEST", "TESTS", "TESTING"].iter().any(|end| upper.ends_with(end));
        let is_special =
            ["DISABLE", "NO_", "SKIP", "FUZZ", "CUDA", "PERF", "SYSTEM"].iter().any(|word| upper.contains(word));
        if is_for_tests && !is_special && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            switches += &format!(" -D{name}=ON");
        }
    }
    let folder = if root.has("build") { "target" } else { "build" };
    found.add_tests(format!(
        "cmake -S . -B {folder}{switches} && cmake --build {folder} --parallel 4 && \
         ctest --test-dir {folder} --output-on-failure --no-tests=error"
    ));
}

pub fn make(root: &Root, found: &mut Detected) {
    let makefile = ["GNUmakefile", "makefile", "Makefile"].map(|name| root.read(name)).join("\n");
    let rules = makefile.lines().filter(|line| !line.starts_with(['\t', '#'])).filter_map(|line| line.split_once(':'));
    let rules = rules.filter(|(names, rest)| !names.contains('=') && !rest.trim_start_matches(':').starts_with('='));
    let targets: Vec<&str> = rules.flat_map(|(names, _)| names.split_whitespace()).collect();
    if let Some(target) = ["test", "check", "tests"].iter().find(|name| targets.contains(name)) {
        found.add_tests(format!("make {target}"));
    }
}
