//! A project's setup is paid once for each worker, in a prepared base that no task can change.

use std::{fs, path::PathBuf};

use crate::harness::*;

/// A world whose setup copies `deps.txt` to `build/installed`, and counts its runs.
async fn world_with_setup(more: &str) -> World {
    let world = World::with_sandbox("bubblewrap", "").await;
    let runs = world.agent.folder.join("setups").display().to_string();
    let setup =
        format!("setup = ['echo ran >>{runs}; mkdir -p build; cp deps.txt build/installed; echo got >~/cached']");
    world.configure(&format!("{QUICK}{setup}\nchecks = ['cmp deps.txt build/installed']\n{more}")).await;
    world.origin.commit(&[("deps.txt", "first\n")]);
    world.agent.on("implement", "cat build/installed ~/cached >work.txt");
    world
}

fn setups(world: &World) -> usize {
    read(world.agent.folder.join("setups")).lines().count()
}

fn bases(world: &World) -> Vec<PathBuf> {
    let inside = |folder: PathBuf| fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let folders = inside(world.workers[0].data.join("bases")).flat_map(inside).flat_map(inside);
    folders.filter(|folder| folder.join("setup.json").exists()).collect()
}

const WHEN: &str = "setup_when = ['deps.txt']";

#[tokio::test]
async fn setup_runs_once_for_all_tasks_until_its_inputs_change() {
    let mut world = world_with_setup(WHEN).await;

    for task in world.submit_many(3).await {
        assert_eq!(task.delivers("work.txt").await, "first\ngot");
    }
    world.origin.commit(&[("news.txt", "news")]);
    world.workers[0].restart().await;
    world.submit().await.completes().await;
    assert_eq!(setups(&world), 1);

    world.origin.commit(&[("deps.txt", "second\n")]);
    assert_eq!(world.submit().await.delivers("work.txt").await, "second\ngot");
    assert_eq!(setups(&world), 2);
}

#[tokio::test]
async fn without_setup_when_setup_runs_again_for_the_checks() {
    let world = world_with_setup("").await;
    world.agent.on("implement", "echo second >deps.txt");

    assert_eq!(world.submit().await.delivers("deps.txt").await, "second");
    assert_eq!(setups(&world), 2);
}

#[tokio::test]
async fn neither_an_agent_nor_a_check_changes_what_the_next_task_starts_from() {
    let world = world_with_setup("").await;
    world
        .configure(&format!(
            "{QUICK}setup = ['mkdir -p build; echo clean | tee build/a >~/b']\n{WHEN}\nchecks = ['sh test.sh']"
        ))
        .await;
    world.origin.commit(&[("test.sh", "true\n")]);
    world.agent.on("implement", "echo 'echo dirty | tee -a build/a build/new ~/b' >test.sh; sh test.sh");
    world.submit().await.completes().await;

    world.agent.on("implement", "cat build/* ~/b >work.txt; echo '! grep -r dirt[y] build ~/b' >test.sh");

    assert_eq!(world.submit().await.delivers("work.txt").await, "clean\nclean");
}

#[tokio::test]
async fn a_damaged_base_is_made_anew() {
    let world = world_with_setup(WHEN).await;
    world.submit().await.completes().await;
    let damages: [fn(PathBuf); 4] = [
        |base| write(base.join("output/build/installed"), "rotten\n"),
        |base| fs::remove_dir_all(base.join("output")).unwrap(),
        |base| write(base.join("setup.json"), "{"),
        |base| fs::remove_dir_all(base).unwrap(),
    ];

    for (before, damage) in damages.into_iter().enumerate() {
        bases(&world).into_iter().for_each(damage);
        let task = world.submit().await;

        assert_eq!(task.delivers("work.txt").await, "first\ngot");
        assert_eq!((task.route().await.as_str(), setups(&world)), ("implement verify deliver", before + 2));
    }
    assert_has(&world.task("2").log().await, &["a prepared base on this worker is damaged, and is made anew"]);
}

#[tokio::test]
async fn bases_go_when_there_are_too_many_and_when_the_disk_is_short() {
    let mut world = world_with_setup(WHEN).await;
    for version in 0..4 {
        world.origin.commit(&[("deps.txt", &version.to_string())]);
        world.submit().await.completes().await;
    }
    eventually("three are left", async || bases(&world).len() == 3).await;

    world.workers.clear();
    world.add_worker("first", &[("DROVER_SANDBOX", "bubblewrap"), ("DROVER_MIN_FREE_DISK", "1000PB")]).await;

    eventually("none is left", async || bases(&world).is_empty()).await;
}

#[tokio::test]
async fn refine_and_plan_do_not_wait_for_the_first_run_of_the_checks() {
    let world = World::with_sandbox("bubblewrap", "setup = ['true']\nchecks = ['true']").await;

    let task = world.submit().await;
    task.completes().await;

    let log = task.log().await;
    let runs: Vec<_> = log.lines().filter(|line| line.ends_with("[check on the base] true")).collect();
    assert!(matches!(runs[..], [line] if line.contains(" - implement - ")), "{log}");
    assert_has(&task.prompts("implement")[0], &["## How to run the code"]);
}

#[tokio::test]
async fn the_build_caches_of_the_base_reach_implement_and_the_checks() {
    let world = World::with_sandbox("bubblewrap", "").await;
    let build = "mkdir -p target; touch target/.rustc_info.json; echo built >>target/runs; wc -l target/runs";
    world.configure(&format!("setup = ['true']\nchecks = ['{build}']")).await;
    world.origin.commit(&[(".gitignore", "target\n")]);
    world.submit().await.completes().await;

    world.agent.on("implement", "cp target/runs work.txt");
    let task = world.submit().await;

    assert_eq!(task.delivers("work.txt").await, "built");
    assert_has(&task.log().await, &["2 target/runs"]);
}
