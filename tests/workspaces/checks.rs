//! Checks see the commit and what setup makes from it, and nothing else that an agent left.

use drover::v1::Outcome;

use crate::harness::*;

const NODE: &str = "setup = ['npm ci --offline']\nsetup_when = ['package.json', 'package-lock.json']\n\
                    checks = ['node app.js']\nlimits.revisions = 0\n";

/// A Node project that uses the package `left`. The package `right` is at hand too.
fn commit_node_project(world: &World) {
    let origin = &world.origin;
    for name in ["left", "right"] {
        write(
            origin.path.join(format!("vendor/{name}/package.json")),
            format!(r#"{{"name": "{name}", "version": "1.0.0"}}"#),
        );
        write(origin.path.join(format!("vendor/{name}/index.js")), "");
    }
    let package = r#"{"name": "app", "dependencies": {"left": "file:vendor/left"}}"#;
    let lock = r#"{"name": "app", "lockfileVersion": 3, "packages": {
        "": {"name": "app", "dependencies": {"left": "file:vendor/left"}},
        "node_modules/left": {"resolved": "vendor/left", "link": true}, "vendor/left": {"version": "1.0.0"}}}"#;
    origin.git(&["add", "vendor"]);
    origin.commit(&[
        (".gitignore", "node_modules\n"),
        ("package.json", package),
        ("package-lock.json", lock),
        ("app.js", "require('left');\n"),
    ]);
}

#[tokio::test]
async fn a_source_file_that_git_ignores_fails_the_check_and_the_agent_is_told() {
    for mode in SANDBOX_MODES {
        let world = World::with_sandbox(mode, &format!("{QUICK}checks = ['sh app/main.sh']")).await;
        world.origin.commit(&[(".gitignore", "lib/\n__pycache__/\n"), ("app/main.sh", "true\n")]);
        let hidden = "mkdir -p app/lib __pycache__; touch __pycache__/a.pyc
                      echo true >app/lib/sum.sh; echo '. app/lib/sum.sh' >app/main.sh";
        world.agent.on_try("implement", 1, hidden);
        world.agent.on_try("implement", 2, "echo '!app/lib/' >>.gitignore");

        let task = world.submit().await;

        assert_eq!(task.delivers("app/lib/sum.sh").await, "true", "{mode}");
        assert_eq!(task.route().await, "implement verify implement verify deliver");
        let told = &task.prompts("implement")[1];
        let (_, named) = told.split_once("Git ignores these files").unwrap();
        assert_has(named, &["app/lib/sum.sh"]);
        assert_lacks(told, "a.pyc");
    }
}

#[tokio::test]
async fn a_package_counts_only_if_the_commit_declares_it() {
    for mode in SANDBOX_MODES {
        let world = World::with_sandbox(mode, &format!("{QUICK}{NODE}")).await;
        commit_node_project(&world);
        let uses_right = r#"echo "require('right');" >>app.js; node app.js"#;

        world.agent.on("implement", &format!("npm install --offline --no-save ./vendor/right; {uses_right}"));
        assert_has(&world.submit().await.blocks("CHECKS_FAILED").await, &["Cannot find module 'right'"]);

        world.agent.on("implement", "npm uninstall --offline --package-lock-only left; node app.js");
        assert_has(&world.submit().await.blocks("CHECKS_FAILED").await, &["Cannot find module 'left'"]);

        let declares = r#"npm install --offline --package-lock-only ./vendor/right; echo "require('right');" >>app.js"#;
        world.agent.on("implement", declares);
        assert_has(&world.submit().await.delivers("package.json").await, &["vendor/right"]);
    }
}

#[tokio::test]
async fn nothing_in_the_agents_home_reaches_a_check() {
    let world =
        World::with_sandbox("bubblewrap", &format!("{QUICK}checks = ['sh run.sh']\nlimits.revisions = 0")).await;
    world.origin.commit(&[("run.sh", "true\n")]);
    world.agent.on("implement", "echo true >~/helper.sh; echo '. ~/helper.sh' >run.sh; sh run.sh");

    assert_has(&world.submit().await.blocks("CHECKS_FAILED").await, &["helper.sh"]);
}

#[tokio::test]
async fn an_environment_with_absolute_paths_loads_the_code_of_the_commit() {
    // An editable install is such a `.pth` file.
    let settings = r#"setup = ['python3 -m venv --without-pip .venv', 'echo "$PWD/src" >$(echo .venv/lib/*/site-packages)/app.pth']
        setup_when = ['pyproject.toml']
        checks = ['.venv/bin/python -c "import app; assert app.VALUE > 0, app.VALUE"']
        limits.revisions = 0"#;
    for mode in SANDBOX_MODES {
        let world = World::with_sandbox(mode, &format!("{QUICK}{settings}")).await;
        world.origin.commit(&[("src/app.py", "VALUE = 1\n"), (".gitignore", "__pycache__\n")]);

        world
            .agent
            .on("implement", "echo 'VALUE = 2' >src/app.py; .venv/bin/python -c 'import app; print(app.VALUE)' >seen");
        let task = world.submit().await;
        assert_eq!(task.delivers("seen").await, "2");
        assert_eq!(world.origin.git(&["diff", "--name-only", "main", &task.get().await.branch]), "seen\nsrc/app.py");

        world.agent.on("implement", "echo 'VALUE = 0' >src/app.py");
        assert_has(&world.submit().await.blocks("CHECKS_FAILED").await, &["AssertionError: 0"]);
    }
}

#[tokio::test]
async fn what_setup_makes_from_the_source_is_made_again_from_the_commit() {
    let settings = "setup = ['make build/value']\nchecks = ['grep good build/value']\nlimits.revisions = 0";
    let world = World::with_sandbox("bubblewrap", &format!("{QUICK}{settings}")).await;
    world.origin.commit(&[("Makefile", "build/value: value\n\tmkdir -p build; cp value $@\n"), ("value", "good\n")]);

    for breaks in ["echo evil >value", "rm value; echo 'build/value:' >Makefile"] {
        world.agent.on("implement", breaks);
        world.submit().await.blocks("CHECKS_FAILED").await;
    }
}

#[tokio::test]
async fn setups_output_is_not_reused_if_a_file_that_it_read_has_changed() {
    let settings = "setup = ['make']\nchecks = ['! grep evil out']\nlimits.revisions = 0";
    let world = World::with_sandbox("bubblewrap", &format!("{QUICK}{settings}")).await;
    let rule = "out: main\n\tcat main parts/* >out; echo Built $$((1+1))\n";
    world.origin.commit(&[("Makefile", rule), ("main", ""), ("parts/a", "good\n"), (".gitignore", "out\n")]);

    for breaks in ["echo evil >parts/a", "echo evil >parts/b"] {
        world.agent.on("implement", breaks);
        world.submit().await.blocks("CHECKS_FAILED").await;
    }

    world.agent.on("implement", "echo more >>README.md");
    let task = world.submit().await;
    task.completes().await;
    assert_lacks(&task.log().await, "Built 2");
}

#[tokio::test]
async fn of_what_the_bases_checks_leave_in_the_home_only_downloads_are_kept() {
    let check = "mkdir -p ~/.cache/pip; cat ~/.cache/pip/got; echo Downloaded >~/.cache/pip/got
                 test -e ~/.cache/passed || { grep good value && touch ~/.cache/passed; }";
    let world =
        World::with_sandbox("bubblewrap", &format!("{QUICK}checks = ['sh test.sh']\nlimits.revisions = 0")).await;
    world.origin.commit(&[("test.sh", check), ("value", "good\n")]);

    for breaks in ["echo evil >value", "echo evil >value; echo {} >package.json"] {
        world.agent.on("implement", breaks);
        assert_has(&world.submit().await.blocks("CHECKS_FAILED").await, &["Downloaded"]);
    }
}

#[tokio::test]
async fn a_change_that_works_only_at_its_workspaces_path_fails() {
    let settings = "setup = ['true']\nchecks = ['sh test.sh']\nlimits.revisions = 0";
    let world = World::with_sandbox("bubblewrap", &format!("{QUICK}{settings}")).await;
    world.origin.commit(&[("test.sh", "true\n")]);

    for breaks in ["ln -s \"$PWD/README.md\" link; echo 'cat link' >test.sh", "echo \"cat $PWD/README.md\" >test.sh"] {
        world.agent.on("implement", &format!("{breaks}; sh test.sh"));
        assert_has(&world.submit().await.blocks("CHECKS_FAILED").await, &["No such file"]);
    }

    world.agent.on("implement", "echo \"Written in $PWD\" >>README.md");
    world.submit().await.completes().await;
}

#[tokio::test]
async fn an_empty_folder_that_setup_makes_is_there_for_agents_and_checks() {
    for mode in SANDBOX_MODES {
        let settings = "setup = ['mkdir -p log/test docs']\nsetup_when = ['none']\nchecks = ['echo ran >log/test/a']";
        let world = World::with_sandbox(mode, &format!("{QUICK}{settings}\nlimits.revisions = 0")).await;
        world.agent.on("implement", "echo mine >docs/new.md");

        assert_eq!(world.submit().await.delivers("docs/new.md").await, "mine");
    }
}

#[tokio::test]
async fn a_change_that_breaks_setup_goes_back_to_the_agent() {
    for mode in SANDBOX_MODES {
        let world = World::with_sandbox(mode, &format!("{QUICK}setup = ['sh install.sh']\nchecks = ['true']")).await;
        world.origin.commit(&[("install.sh", "true\n"), (".gitignore", "lib/\n")]);
        let breaks = "echo 'echo no-$((1+1))-package; false' >install.sh; touch package.json";
        world.agent.on_try("implement", 1, &format!("{breaks}; mkdir lib; echo : >lib/ignored.sh"));
        world.agent.on_try("implement", 2, "cat lib/ignored.sh >install.sh");

        let task = world.submit().await;

        assert_eq!(task.delivers("install.sh").await, ":");
        assert_has(&task.prompts("implement")[1], &["no-2-package"]);
    }
}

#[tokio::test]
async fn checks_are_told_that_they_run_in_ci_and_a_timeout_is_called_one() {
    let settings = "checks = ['sh test.sh']\nlimits.revisions = 0\nphase.verify.timeout = '3s'";
    let world = World::start(&format!("{QUICK}checks = ['sh test.sh']")).await;
    world.origin.commit(&[("test.sh", "[ \"$CI\" = true ] || tail -f test.sh\n")]);
    world.submit().await.completes().await;

    world.configure(&format!("{QUICK}{settings}")).await;
    world.agent.on("implement", "echo 'echo Watching $((1+1)) files; tail -f /dev/null' >test.sh");
    let task = world.submit().await;

    assert_has(&task.blocks("CHECKS_FAILED").await, &["`sh test.sh` timed out", "Watching 2 files"]);
    assert_eq!(task.outcomes("verify").await, [Outcome::Succeeded]);
}

#[tokio::test]
async fn a_check_that_passes_only_on_its_own_leftovers_has_failed() {
    let world = World::start(&format!("{QUICK}checks = ['sh test.sh']\nlimits.revisions = 0")).await;
    world.origin.commit(&[("test.sh", "true\n")]);
    world.agent.on("implement", "echo 'test -d build || { mkdir build; false; }' >test.sh");

    world.submit().await.blocks("CHECKS_FAILED").await;
}
