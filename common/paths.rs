//! What a path in a repository is for, going by the naming habits of the common languages.

const TEST_WORDS: [&str; 7] = ["test", "tests", "spec", "specs", "e2e", "testdata", "conftest"];

/// The languages in which a file with "spec" in its name is a test. In others it is more likely a specification.
const SPEC_EXTENSIONS: &str = "rb js mjs cjs jsx ts mts cts tsx coffee lua cr sh";

/// Files that say what a project depends on or how it is built. A `*` matches any part of a name.
const MANIFESTS: &str = "
    Cargo.toml Cargo.lock rust-toolchain* package.json package-lock.json npm-shrinkwrap.json pnpm-lock.yaml
    pnpm-workspace.yaml yarn.lock bun.lock* .npmrc .yarnrc* pyproject.toml setup.py setup.cfg *requirements*.txt
    constraints*.txt uv.lock poetry.lock Pipfile Pipfile.lock environment.yml .python-version go.mod go.sum go.work
    pom.xml *.gradle *.gradle.kts gradle.properties *.versions.toml CMakeLists.txt *.cmake Gemfile Gemfile.lock
    *.gemspec composer.json composer.lock mix.exs mix.lock *.csproj";

/// Names that tools give to what they generate, and that people give to no source file.
const TOOL_OUTPUT: &str = "
    node_modules __pycache__ *.pyc *.egg-info .venv .tox .nox .*_cache .cache .hypothesis .coverage .nyc_output
    .eslintcache *.tsbuildinfo .gradle .next .turbo *.o *.class .DS_Store";

/// Folders that usually hold generated files, though a project may keep source in one.
const OUTPUT_FOLDERS: &str = "target build dist coverage htmlcov venv";

const SOURCE_EXTENSIONS: &str =
    "rs py js mjs cjs jsx ts mts tsx vue go java kt scala c cc cpp cxx h hpp rb php cs swift ex lua pl pm sh zig";

/// Files and folders with code that builds, tests or documents a project.
const BUILD_HELPERS: &str = "build.rs build.py noxfile.py tasks.py *.conf.* *.config.* *-config.js jestconfig.* config docs doc scripts script tools vendor patches";

/// Whether `path` is a test, like `tests/a.rs`, `test_a.py`, `a_test.go`, `a.spec.ts` or `ATest.java`.
pub fn is_test(path: &str) -> bool {
    let is_test_word =
        |word: &str| TEST_WORDS.contains(&&*word.to_lowercase()) || word.ends_with("Test") || word.ends_with("Tests");
    // A crate named `a-test` holds ordinary code in its `src/`.
    let within_package = path.rsplit_once("/src/").filter(|(above, _)| !above.split('/').any(is_test_word));
    let path = within_package.map_or(path, |(_, rest)| rest);
    let (folder, name) = path.rsplit_once('/').unwrap_or(("", path));
    let has_specs = name.rsplit_once('.').is_some_and(|(_, extension)| is_named(SPEC_EXTENSIONS, extension));
    let words_of_name =
        name.split(['.', '_', '-']).filter(|word| has_specs || !word.to_lowercase().starts_with("spec"));
    path.ends_with(".snap") || folder.split(['/', '.', '_', '-']).chain(words_of_name).any(is_test_word)
}

pub fn is_manifest(path: &str) -> bool {
    let is_in_requirements = path.ends_with(".txt") && path.split('/').any(|part| part == "requirements");
    is_in_requirements || is_named(MANIFESTS, last_part(path))
}

/// Whether the last part of `path` is a name that only tools write to, such as `node_modules`.
pub fn is_tool_output(path: &str) -> bool {
    is_named(TOOL_OUTPUT, last_part(path))
}

/// Whether `path` is a tool's output, or a folder like `build/`. A folder's path must end in a slash.
pub fn is_build_output(path: &str) -> bool {
    is_tool_output(path) || (path.ends_with('/') && is_named(OUTPUT_FOLDERS, last_part(path)))
}

/// Whether `path` is program code that tests should depend on, and not a test, a build script or a tool's settings.
pub fn is_source(path: &str) -> bool {
    let is_helper = |part: &str| part.starts_with('.') || is_named(BUILD_HELPERS, part);
    let has_extension = path.rsplit_once('.').is_some_and(|(_, extension)| is_named(SOURCE_EXTENSIONS, extension));
    has_extension && !is_test(path) && !is_manifest(path) && !path.split('/').any(is_helper)
}

fn last_part(path: &str) -> &str {
    path.trim_end_matches('/').rsplit('/').next().unwrap_or(path)
}

fn is_named(patterns: &str, name: &str) -> bool {
    patterns.split_whitespace().any(|pattern| {
        let mut parts = pattern.split('*');
        let (first, last) = (parts.next().unwrap_or_default(), parts.next_back());
        let Some(last) = last else { return name == pattern };
        let middle = name.strip_prefix(first).and_then(|rest| rest.strip_suffix(last));
        middle.is_some_and(|middle| parts.all(|part| middle.contains(part)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tests_are_known_by_their_names() {
        let tests = ["tests/a.rs", "test_a.py", "pkg/a_test.go", "src/a.spec.ts", "ATest.java", "__tests__/a.js"];
        assert!(tests.into_iter().chain(["app/src/test/A.java", "tests/sample/src/a.rs"]).all(is_test));
        assert!(
            !["src/contest.rs", "latest.md", "specification.txt", "a-test/src/lib.rs", "api_spec.py"]
                .into_iter()
                .any(is_test)
        );
    }

    #[test]
    fn source_is_told_from_the_settings_of_tools() {
        assert!(["myconfig/load.py", "src/config.rs", "index.js"].into_iter().all(is_source));
        assert!(!["vite.config.ts", "docs/conf.py", "setup.py", ".eslintrc.js", "a.md"].into_iter().any(is_source));
    }

    #[test]
    fn manifests_and_build_output_are_known_by_their_names() {
        assert!(
            ["web/package.json", "dev-requirements.txt", "requirements/ci.txt", "a.gemspec"]
                .into_iter()
                .all(is_manifest)
        );
        assert!(!["package.json.md", "requirements.md", "src/setup.rs"].into_iter().any(is_manifest));
        assert!(
            ["a/__pycache__/", "target/", "src/a.egg-info/", ".ruff_cache/", "a.o"].into_iter().all(is_build_output)
        );
        assert!(!["app/lib/", "build", "scripts/build", "a.txt"].into_iter().any(is_build_output));
    }
}
