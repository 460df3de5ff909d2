//! Each program gets its own secrets, and none of them is stored or delivered.

use drover::artefact::{CHECKS, PLAN};

use crate::harness::*;

const REGISTRY: &str = "registry-Token-0123456789-0123456789-0123456789-0123456789-0123456789";
const DATABASE: &str = "database/\"Password\"";
const MODEL: &str = "model-Key-9876543210";

async fn assert_stored_nowhere(world: &World, secrets: &[&str]) {
    let tables = "SELECT tablename FROM pg_tables WHERE schemaname = 'public'";
    for table in world.database.sql(tables).await {
        let rows = world.database.sql(&format!("SELECT t::text FROM {table} t")).await.join("\n");
        for secret in secrets {
            assert_lacks(&rows, secret);
            assert_lacks(&rows, &hex::encode(secret));
        }
    }
}

#[tokio::test]
async fn setup_checks_and_agent_each_get_their_own_secrets_and_all_are_masked() {
    let mut world = World::without_workers("").await;
    let has = r#"echo "$0 has:${NPM_TOKEN:+ registry}${PIP_INDEX_URL:+ index}${DB_PASSWORD:+ database}${MODEL_KEY:+ model}.""#;
    world.origin.commit(&[
        ("setup", &format!("{has}; echo $NPM_TOKEN | base64; echo //registry.test/:_authToken=$NPM_TOKEN >~/.npmrc")),
        ("check", &format!("{has}; cat ~/.npmrc; python3 -c 'import json, os; print(json.dumps(os.environ[\"DB_PASSWORD\"]))'; test -e mended")),
        ("agent", &format!("{has}; echo \"npmrc: ($(cat ~/.npmrc))\"")),
    ]);
    let settings = "setup = ['sh setup']\nchecks = ['sh check']\nagent.env = ['MODEL_KEY']\n\
                    env = { setup = ['NPM_TOKEN', 'PIP_INDEX_URL'], checks = ['DB_PASSWORD'] }";
    world.configure(&format!("{settings}\nsandbox.write = [{:?}]", world.scratch.arg("agent"))).await;
    let index = format!("https://me:{REGISTRY}@registry.test/simple");
    let env = [("NPM_TOKEN", REGISTRY), ("PIP_INDEX_URL", &index), ("DB_PASSWORD", DATABASE), ("MODEL_KEY", MODEL)];
    world.add_worker("first", &[&env[..], &[("DROVER_SANDBOX", "bubblewrap")]].concat()).await;
    world.agent.on("plan", r#"usual; artefact plan/plan.md "Use $MODEL_KEY"; sh agent"#);
    world.agent.on_try(
        "implement",
        1,
        r#"usual; printf '\0%s' "$MODEL_KEY" >binary; echo "a:$MODEL_KEY" | base64 >encoded"#,
    );
    world.agent.on_try("implement", 2, r#"rm binary encoded; echo "failing with $MODEL_KEY" >&2; exit 1"#);
    world.agent.on_try("implement", 4, "touch mended; gate mended");
    let task = world.submit().await;

    world.agent.reaches("mended").await;
    let prompts = task.prompts("implement");
    assert_has(&prompts[1], &["holds one of the worker's secrets, in binary, encoded;"]);
    assert_has(&prompts[2], &["failing with [masked]"]);
    assert_has(&prompts[3], &["_authToken=[masked]\n\"[masked]\""]);
    assert_has(&task.artefact(CHECKS).await.unwrap(), &["[masked]"]);
    assert_eq!(task.artefact(PLAN).await.unwrap(), "Use [masked]\n");
    world.agent.open("mended");

    let branch = task.completes().await.branch;
    assert_eq!(world.origin.git(&["log", "--format=", "--name-only", &format!("main..{branch}")]), "mended\nwork.txt");
    let log = task.log().await;
    assert_has(&log, &["setup has: registry index.", "check has: database.", "agent has: model.", "npmrc: ()"]);
    assert_lacks(&log, "cmVnaXN0cnktVG9rZW4");
    assert_stored_nowhere(&world, &[REGISTRY, MODEL, "Password"]).await;
}

#[tokio::test]
async fn the_servers_own_secret_is_masked_and_not_delivered_though_no_worker_knows_it() {
    const TOKEN: &str = "the-Token-of-the-forge";
    let mut world = World::without_workers("").await;
    world.server.env.push(("FORGE_TOKEN".into(), TOKEN.into()));
    world.server.restart().await;
    let forge =
        format!("kind = 'gitea', url = 'http://{}', repo = 'a/b', token_env = 'FORGE_TOKEN'", world.scratch.dead_end());
    world.configure(&format!("limits.tries = 2\nforge = {{ {forge} }}")).await;
    world.add_worker("first", &[]).await;
    world.agent.on("plan", &format!("usual; artefact plan/plan.md 'Use {TOKEN}'"));
    world.agent.on_try("implement", 1, &format!("echo 'refused: {TOKEN}' >&2; exit 1"));
    world.agent.on_try("implement", 2, &format!("echo {TOKEN} >work.txt"));

    let task = world.submit().await;

    assert_has(&task.blocks("TRIES_SPENT").await, &["holds one of the forge's secrets"]);
    assert_eq!(task.artefact(PLAN).await.unwrap(), "Use [masked]\n");
    assert_has(&task.prompts("implement")[1], &["refused: [masked]"]);
    assert_eq!(world.origin.task_branches(), [""; 0]);
}
