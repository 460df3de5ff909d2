//! `drover checkout` against `git clone`, and a worker's memory when its agent leaves a very large file.

use std::{env, time::Instant};

use crate::{
    durable_world,
    harness::{IMPLEMENT_ONLY, Repo, World, write},
    median, report,
};

const RUNS: usize = 5;

pub async fn measure() {
    let (mut world, _postgres) = durable_world("60s", IMPLEMENT_ONLY).await;
    world.add_worker("first", &[]).await;
    for megabytes in [1000, 200] {
        // The first file is left out of the checkpoint, and the second is stored in it.
        world.agent.on_try("implement", 1, &format!("usual; head -c {megabytes}000000 /dev/urandom >dump.bin"));
        world.agent.on_try("implement", 2, "rm -f dump.bin");
        let task = world.submit().await;
        task.drover("wait", &[]).await.ok();
        report(&format!("worker_mb_with_{megabytes}_mb_file"), world.workers[0].process.peak_memory() as f64 / 1e6);
    }
    checkout(&world).await;
}

/// `CHECKOUT_REPO` names a repository to use in place of a generated one.
async fn checkout(world: &World) {
    let path = env::var("CHECKOUT_REPO").unwrap_or_else(|_| {
        let repo = Repo::new(&world.scratch, "large");
        (0..5000)
            .for_each(|nth| write(repo.path.join(format!("{}/{nth}.txt", nth % 50)), format!("{nth}\n").repeat(400)));
        repo.git(&["add", "--all"]);
        repo.commit(&[]);
        repo.url().to_owned()
    });
    // With a URL, git sends a pack as it does over a network.
    let url = format!("file://{path}");
    let settings = world.scratch.file("settings.toml", world.agent.settings(IMPLEMENT_ONLY));
    world.cli.run(&["project", "update", "demo", "--repo", &url, "--config", &settings]).await.ok();
    world.agent.on_try("implement", 1, "usual");
    let task = world.submit().await;
    task.completes().await;
    let (mut clones, mut checkouts) = (Vec::new(), Vec::new());
    for run in 0..RUNS {
        let began = Instant::now();
        world.origin.git(&["clone", &url, &world.scratch.arg(&format!("clone-{run}"))]);
        clones.push(began.elapsed());
        let began = Instant::now();
        task.drover("checkout", &[&format!("checkout-{run}")]).await.ok();
        checkouts.push(began.elapsed());
    }
    report("git_clone_s", median(&clones).as_secs_f64());
    report("checkout_over_git_clone", median(&checkouts).as_secs_f64() / median(&clones).as_secs_f64());
}
