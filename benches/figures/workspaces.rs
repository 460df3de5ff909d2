//! What prepared bases save and what evidence costs, on small projects with real dependencies. The settings are those
//! that `drover init` writes. It downloads packages, and needs cargo, npm and python3.

use std::{
    env,
    path::Path,
    process::Command,
    time::{Duration, Instant, SystemTime},
};

use drover::v1::TaskState;

use crate::{
    durable_world,
    harness::{Repo, World, read},
    median, report,
};

const RUNS: usize = 5;

/// The variables with which this machine's toolchains find themselves and their registries.
const TOOLCHAINS: &str = "PATH RUSTUP_HOME PYENV_ROOT HTTPS_PROXY SSL_CERT_FILE NODE_EXTRA_CA_CERTS REQUESTS_CA_BUNDLE";

struct Project {
    name: &'static str,
    files: &'static [(&'static str, &'static str)],
    lock: &'static str,
    /// A shell command that changes one line of the source, and another that adds a test.
    edit: &'static str,
    add_test: &'static str,
}

const PROJECTS: [Project; 3] = [
    Project {
        name: "Rust",
        files: &[
            (".gitignore", "/target\n"),
            (
                "Cargo.toml",
                "[package]\nname = 'shop'\nedition = '2021'\n\n[dependencies]\nregex = '1'\nserde_json = '1'\n\
                 tokio = { version = '1', features = ['full'] }\n",
            ),
            (
                "src/lib.rs",
                "pub fn is_price(text: &str) -> bool { regex::Regex::new(\"^[0-9]+$\").unwrap().is_match(text) }\n",
            ),
            ("tests/price.rs", "#[test]\nfn digits() { assert!(shop::is_price(\"12\")); }\n"),
        ],
        lock: "cargo generate-lockfile",
        edit: "echo \"pub const N$$: u64 = $(date +%s%N);\" >>src/lib.rs",
        add_test: "cp tests/price.rs tests/more.rs",
    },
    Project {
        name: "Node",
        files: &[
            (".gitignore", "node_modules\n"),
            (
                "package.json",
                r#"{"type": "module", "scripts": {"test": "vitest run"}, "dependencies": {"express": "^4", "zod": "^3"},
                    "devDependencies": {"eslint": "^9", "typescript": "^5", "vitest": "^2"}}"#,
            ),
            (
                "price.js",
                "import { z } from 'zod';\nexport const isPrice = (it) => z.number().safeParse(it).success;\n",
            ),
            (
                "price.test.js",
                "import { expect, test } from 'vitest';\nimport { isPrice } from './price.js';\n\
                 test('digits', () => expect(isPrice(12)).toBe(true));\n",
            ),
        ],
        lock: "npm install --package-lock-only",
        edit: "echo \"export const n$$ = $(date +%s);\" >>price.js",
        add_test: "cp price.test.js more.test.js",
    },
    Project {
        name: "Python",
        files: &[
            (".gitignore", ".venv\n__pycache__\n*.egg-info\n"),
            (
                "pyproject.toml",
                "[project]\nname = 'shop'\nversion = '1'\ndependencies = ['flask', 'numpy', 'pydantic', 'requests']\n\
                 optional-dependencies.test = ['pytest']\n",
            ),
            ("src/shop/__init__.py", "import numpy\n\ndef total(prices):\n    return numpy.sum(prices)\n"),
            ("tests/test_total.py", "import shop\n\ndef test_sum():\n    assert shop.total([1, 2]) == 3\n"),
        ],
        lock: "true",
        edit: "echo \"N$$ = $(date +%s)\" >>src/shop/__init__.py",
        add_test: "cp tests/test_total.py tests/test_more.py",
    },
];

/// What one task took. The first two are counted from its submission.
struct Times {
    to_first_agent: Duration,
    to_implement: Duration,
    verify: Duration,
    /// The disk that the task's folder took while implement ran.
    megabytes: f64,
}

pub async fn measure() {
    for project in &PROJECTS {
        measure_project(project).await;
    }
}

async fn measure_project(project: &Project) {
    let (mut world, _postgres) = durable_world("30s", "").await;
    world.origin.commit(project.files);
    let by_hand = world.scratch.path("by-hand");
    world.origin.git(&["clone", "--quiet", world.origin.url(), &world.scratch.arg("by-hand")]);
    shell(&world, &by_hand, project.lock);
    let clone = Repo::at(&world.scratch, &by_hand);
    clone.commit(&[("README.md", "A shop.\n")]);
    world.origin.git(&["pull", "--quiet", "--ff-only", clone.url()]);
    world.cli.run(&["init", "--no-verify", "--repo", clone.url()]).await.exits(0);
    let settings = read(by_hand.join("drover.toml"));

    world.agent.let_into_sandbox();
    world.configure(&settings).await;
    let variables = toolchains();
    let variables = variables.iter().map(|(name, value)| (*name, value.as_str()));
    world.add_worker("first", &variables.chain([("DROVER_SANDBOX", "bubblewrap")]).collect::<Vec<_>>()).await;

    let first = run_task(&world, project.edit).await;
    let (mut later, mut with_test) = (Vec::new(), Vec::new());
    for _ in 0..RUNS {
        later.push(run_task(&world, project.edit).await);
        with_test.push(run_task(&world, &format!("{}; {}", project.edit, project.add_test)).await);
    }
    let middle = |tasks: &[Times], pick: fn(&Times) -> Duration| median(&tasks.iter().map(pick).collect::<Vec<_>>());
    let times = [
        ("to the first agent, first task", first.to_first_agent),
        ("to the first agent, later tasks", middle(&later, |task| task.to_first_agent)),
        ("to implement's agent, first task", first.to_implement),
        ("to implement's agent, later tasks", middle(&later, |task| task.to_implement)),
        ("verify of a one-line change", middle(&later, |task| task.verify)),
        ("the same check by hand", check_by_hand(&world, &by_hand, project, &settings)),
        ("verify with a new test and its evidence", middle(&with_test, |task| task.verify)),
    ];
    for (figure, time) in times {
        report(&format!("{}: {figure}, in seconds", project.name), time.as_secs_f64());
    }
    let bases = shell(&world, &world.workers[0].data, "du -sm bases | cut -f1");
    report(&format!("{}: disk for the prepared base, in MB", project.name), bases.trim().parse().unwrap());
    report(&format!("{}: disk for a task, in MB", project.name), later[0].megabytes);
}

async fn run_task(world: &World, change: &str) -> Times {
    let stamp = "note \"$DROVER_PHASE.$DROVER_TASK_ID\" $(date +%s%N)";
    world.agent.on("any", &format!("{stamp}; usual"));
    world.agent.on("implement", &format!("{stamp}; {change}; gate \"edited.$DROVER_TASK_ID\""));
    let start = SystemTime::now();
    let task = world.submit_many(1).await.remove(0);
    let gate = format!("edited.{}", task.id);
    // A first build outlasts the patience of the harness.
    let until = async |holds: &dyn Fn(TaskState) -> bool| loop {
        let state = task.get().await.state();
        assert_ne!(state, TaskState::Blocked, "{}", task.log().await);
        if holds(state) {
            break;
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    };
    until(&|_| world.agent.folder.join("notes").join(&gate).exists()).await;
    let command = format!("du -smc tasks/{0} $(find . -maxdepth 2 -name {0}) | tail -n1 | cut -f1", task.id);
    let megabytes = shell(world, &world.workers[0].data, &command).trim().parse().unwrap();
    world.agent.open(&gate);
    until(&|state| state == TaskState::Complete).await;

    let reached = async |phase: &str| {
        let nanos = world.agent.note(&format!("{phase}.{}", task.id)).await.parse().unwrap();
        (SystemTime::UNIX_EPOCH + Duration::from_nanos(nanos)).duration_since(start).unwrap()
    };
    let verify = task.jobs().await.into_iter().find(|job| job.phase == "verify").unwrap();
    let [began, ended] = [verify.start_time, verify.end_time].map(|time| SystemTime::try_from(time.unwrap()).unwrap());
    Times {
        to_first_agent: reached("refine").await,
        to_implement: reached("implement").await,
        verify: ended.duration_since(began).unwrap(),
        megabytes,
    }
}

/// The median time of the checks after the same edit, in a checkout where they have run before.
fn check_by_hand(world: &World, checkout: &Path, project: &Project, settings: &str) -> Duration {
    let settings = drover::settings::Settings::parse(settings).unwrap();
    let checks = settings.checks.iter().map(|check| check.run.as_str()).collect::<Vec<_>>().join(" && ");
    shell(world, checkout, &format!("{} && {checks}", settings.setup.join(" && ")));
    let time = |_| {
        shell(world, checkout, project.edit);
        let start = Instant::now();
        shell(world, checkout, &checks);
        start.elapsed()
    };
    median(&(0..RUNS).map(time).collect::<Vec<_>>())
}

fn toolchains() -> Vec<(&'static str, String)> {
    let home = env::var("HOME").unwrap();
    let value = |name| match (name, env::var(name)) {
        (_, Ok(value)) => Some(value),
        ("RUSTUP_HOME", _) => Some(format!("{home}/.rustup")),
        // The harness would send every download to a dead end.
        ("HTTPS_PROXY", _) => Some(String::new()),
        _ => None,
    };
    TOOLCHAINS.split(' ').filter_map(|name| Some((name, value(name)?))).collect()
}

fn shell(world: &World, folder: &Path, script: &str) -> String {
    let mut command: Command = world.scratch.command("sh");
    let output =
        command.envs(toolchains()).env("CI", "true").current_dir(folder).args(["-c", script]).output().unwrap();
    assert!(output.status.success(), "{script}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into_owned()
}
