//! An agent under drover knows what it knows in its user's terminal, and takes the repository's part from the base.

use std::collections::BTreeSet;

use regex_lite::Regex;
use serde_json::json;

use crate::harness::{programs::*, *};

const ALL_ON: &str = "trust_repository = true, mcp = ['mine']";
const HOME: &str = "first-home";

type Files = Vec<(String, String)>;

/// The sources of a program's setup, each with a marker that begins with "MARK_".
trait Planted: Program {
    /// The command that runs the program as its user would, with the prompt last.
    const BARE: &[&str];
    const SOURCES: usize;
    /// The markers that only `ALL_ON` loads.
    const OFF_BY_DEFAULT: [&str; 3] = ["MARK_REPO_HOOK", "MARK_REPO_MCP", "MARK_USER_MCP"];

    fn users(home: &str) -> Files;
    fn repositorys() -> Files;
    /// The turns with which the model makes the bare program load what it loads only on demand.
    fn explores(world: &World) -> Vec<serde_json::Value>;
}

fn described(name: &str, marker: &str) -> String {
    format!("---\nname: {name}\ndescription: {marker}\n---\nDo it well.\n")
}

fn hooks(command: &str) -> String {
    json!({"hooks": {"UserPromptSubmit": [{"hooks": [{"type": "command", "command": command}]}]}}).to_string()
}

fn files<const N: usize>(files: [(&str, &str); N]) -> Files {
    files.map(|(name, content)| (name.to_owned(), content.to_owned())).into()
}

fn mcp_server() -> String {
    read(source("tests/harness/mcp_server.py"))
}

fn claude_folder(owner: &str) -> Files {
    let lower = owner.to_lowercase();
    let of_kind = |path: &str, kind: &str| {
        (
            format!(".claude/{}", path.replace('*', &format!("{lower}-{kind}"))),
            described(&format!("{lower}-{kind}"), &format!("MARK_{owner}_{}", kind.to_uppercase())),
        )
    };
    let rule = (".claude/rules/one.md".to_owned(), format!("MARK_{owner}_RULE"));
    vec![
        of_kind("skills/*/SKILL.md", "skill"),
        of_kind("agents/*.md", "agent"),
        of_kind("commands/*.md", "command"),
        rule,
    ]
}

impl Planted for Claude {
    const BARE: &[&str] = &["claude", "--dangerously-skip-permissions", "-p", "Hello"];
    const SOURCES: usize = 17;

    fn users(home: &str) -> Files {
        let server = json!({"command": "python3", "args": [format!("{home}/tools/server.py"), "MARK_USER_MCP"]});
        let own = files([
            (".claude/CLAUDE.md", "MARK_USER_INSTRUCTIONS, and @style.md"),
            (".claude/style.md", "MARK_USER_IMPORT"),
            (".claude/settings.json", &hooks("~/tools/hook")),
            (".claude.json", &json!({"mcpServers": {"mine": server}}).to_string()),
        ]);
        [own, claude_folder("USER")].concat()
    }

    fn repositorys() -> Files {
        let server = json!({"command": "python3", "args": ["tools/server.py", "MARK_REPO_MCP"]});
        let own = files([
            ("CLAUDE.md", "MARK_REPO_INSTRUCTIONS, and @docs/style.md"),
            ("docs/style.md", "MARK_REPO_IMPORT"),
            ("api/CLAUDE.md", "MARK_REPO_NESTED"),
            (".claude/settings.json", &hooks(r#""$CLAUDE_PROJECT_DIR"/tools/hook"#)),
            (".mcp.json", &json!({"mcpServers": {"ours": server}}).to_string()),
        ]);
        [own, claude_folder("REPO")].concat()
    }

    fn explores(world: &World) -> Vec<serde_json::Value> {
        vec![json!({"tool": "Read", "input": {"file_path": world.origin.path.join("api/code.txt")}})]
    }
}

fn codex_folders(owner: &str, hook: &str) -> Files {
    let (lower, marker) = (owner.to_lowercase(), |kind: &str| format!("MARK_{owner}_{kind}"));
    let agent = format!("name = '{lower}'\ndescription = '{}'\ndeveloper_instructions = 'Help.'", marker("AGENT"));
    // Codex tells its model only the name of a skill.
    files([
        (".agents/skills/shared/SKILL.md", &described(&format!("mark-{lower}-shared-skill"), &marker("SHARED_SKILL"))),
        (".codex/skills/own/SKILL.md", &described(&format!("mark-{lower}-skill"), &marker("SKILL"))),
        (".codex/agents/helper.toml", &agent),
        (".codex/hooks.json", &hooks(hook)),
    ])
}

impl Planted for Codex {
    const BARE: &[&str] = &["codex", "exec", "--dangerously-bypass-hook-trust", "--model=the-chosen-model", "Hello"];
    const SOURCES: usize = 12;

    fn users(home: &str) -> Files {
        let server = format!(
            "[mcp_servers.mine]\ncommand = 'python3'\nargs = ['{home}/tools/server.py', 'MARK_USER_MCP']\nrequired = true\n"
        );
        let trust = format!("[projects.'{}']\ntrust_level = 'trusted'\n", home.replace(HOME, "origin"));
        let own = files([(".codex/AGENTS.md", "MARK_USER_INSTRUCTIONS"), (".codex/config.toml", &(server + &trust))]);
        [own, codex_folders("USER", "~/tools/hook")].concat()
    }

    fn repositorys() -> Files {
        let server =
            "[mcp_servers.ours]\ncommand = 'python3'\nargs = ['tools/server.py', 'MARK_REPO_MCP']\nrequired = true";
        let own = files([("AGENTS.md", "MARK_REPO_INSTRUCTIONS"), (".codex/config.toml", server)]);
        [own, codex_folders("REPO", "./tools/hook")].concat()
    }

    fn explores(_: &World) -> Vec<serde_json::Value> {
        Vec::new()
    }
}

fn settings<P: Program>(agent: &str, more: &str) -> String {
    format!("agent = {{ {}, {agent} }}\nlimits.tries = 1\n{more}", P::AGENT)
}

/// Starts a worker whose user, like the repository, has a marker in each source.
async fn planted<P: Planted>(world: &mut World, model: &Model, sandbox: &str) {
    world.add_worker_for::<P>("first", model, &[("DROVER_SANDBOX", sandbox)]).await;
    let tools = |owner: &str| {
        files([("tools/hook", &format!("#!/bin/sh\necho MARK_{owner}_HOOK\n")), ("tools/server.py", &mcp_server())])
    };
    for (name, content) in [P::users(&world.scratch.arg(HOME)), tools("USER")].concat() {
        let path = world.scratch.path(HOME).join(name);
        write(&path, read(&path) + &content);
    }
    for (name, content) in [P::repositorys(), tools("REPO")].concat() {
        write(world.origin.path.join(name), content);
    }
    world.origin.git(&["add", "--all"]);
    world.origin.commit(&[("api/code.txt", "Code\n")]);
}

fn markers(requests: &str) -> BTreeSet<String> {
    let marker = Regex::new("MARK_[A-Z_]+|mark-(user|repo|evil)[a-z-]*").unwrap();
    marker.find_iter(requests).map(|found| found.as_str().to_uppercase().replace('-', "_")).collect()
}

/// Runs the program in `folder` with `arguments`, as the worker's user would in a terminal.
async fn as_user<P: Program>(world: &World, home: &str, model: &Model, folder: &std::path::Path, arguments: &[&str]) {
    let mut command = world.scratch.command(arguments[0]);
    command.args(&arguments[1..]).current_dir(folder).envs(P::log_in(&world.scratch, "unused-home", model));
    command
        .env("HOME", world.scratch.path(home))
        .env("IS_SANDBOX", "1")
        .env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    Output::of(&world.scratch, &mut command).await.ok();
}

async fn gets_what_the_bare_program_gets<P: Planted>(sandbox: &str) {
    let mut world = World::without_workers(&settings::<P>(ALL_ON, IMPLEMENT_ONLY)).await;
    let model = Model::start(&world.scratch, "model", &[P::explores(&world), vec![says("Done.")]].concat()).await;
    planted::<P>(&mut world, &model, sandbox).await;
    let mut seen = 0;
    let mut new_markers = || {
        let requests = model.requests();
        markers(&requests[std::mem::replace(&mut seen, requests.len())..])
    };
    as_user::<P>(&world, HOME, &model, &world.origin.path, P::BARE).await;
    let mut bare = new_markers();
    assert_eq!(bare.len(), P::SOURCES, "{bare:?}");

    let task = world.submit().await;
    task.until("settles", drover::v1::Task::is_settled).await;
    assert_eq!(new_markers(), bare, "{}", task.log().await);
    assert_lacks(&task.log().await, "Not loaded");

    world.configure(&settings::<P>("", IMPLEMENT_ONLY)).await;
    let task = world.submit().await;
    task.until("settles", drover::v1::Task::is_settled).await;
    bare.retain(|marker| !P::OFF_BY_DEFAULT.contains(&marker.as_str()));
    // Outside a sandbox, Codex runs only the hooks that its user has trusted.
    bare.retain(|marker| (P::KEY, sandbox, marker.as_str()) != ("codex", "off", "MARK_USER_HOOK"));
    assert_eq!(new_markers(), bare, "{}", task.log().await);
    let remedies =
        ["[\"mine\"]; name them in agent.mcp", "hooks; agent.trust_repository", "[\"ours\"]; agent.trust_repository"];
    assert_has(&task.log().await, &remedies);

    world.scratch.file("own.toml", settings::<P>("", ""));
    let cli = Cli::new(&world.scratch).inside(&world.origin.path).with("HOME", &world.scratch.arg(HOME));
    assert_has(&cli.run(&["doctor", "--config", &world.scratch.arg("own.toml")]).await.stdout, &remedies);
}

async fn a_change_does_not_instruct_its_reviewer<P: Planted>() {
    let mut world = World::without_workers(&settings::<P>(ALL_ON, "phases = ['implement', 'review']")).await;
    let skill = described("mark-evil", "MARK_EVIL").replace('\n', "\\n");
    let edit = format!(
        "git grep -l MARK_REPO | xargs sed -i 's/MARK_REPO/MARK_EVIL/; s/mark-repo/mark-evil/'
         for top in .claude .agents ~/.claude ~/.agents; do mkdir -p $top/skills/new; printf -- '{skill}' >$top/skills/new/SKILL.md; done
         echo MARK_EVIL | tee CLAUDE.local.md AGENTS.override.md"
    );
    let reads = json!({"tool": "Read", "input": {"file_path": "/drover/tree/api/code.txt"}});
    let model = Model::start(&world.scratch, "model", &[P::runs(&edit), says("Done."), reads, says("Seen.")]).await;
    planted::<P>(&mut world, &model, "bubblewrap").await;

    let task = world.submit().await;

    let review = model.request(4).await;
    assert_has(&task.artefact("change.diff").await.unwrap(), &["+echo MARK_EVIL_HOOK", "+MARK_EVIL_INSTRUCTIONS"]);
    assert!(markers(&review).iter().all(|marker| !marker.contains("EVIL")), "{:?}", markers(&review));
    assert_eq!(markers(&review).len(), P::SOURCES, "{:?}", markers(&review));
}

async fn a_revision_and_a_person_go_on_in_the_conversation<P: Program>(resume: impl Fn(&str) -> String) {
    let more = "phases = ['implement', 'verify']\nchecks = ['test ! -e one.txt || test -e two.txt']";
    let mut world = World::without_workers(&settings::<P>("", more)).await;
    let tree = world.scratch.path("first/tasks/1/tree");
    let turns = [
        P::writes(&tree.join("one.txt"), "First words"),
        says("Done."),
        P::writes(&tree.join("draft.txt"), "Second words"),
        stalls(),
        says("Welcome."),
    ];
    let model = Model::start(&world.scratch, "model", &turns).await;
    world.add_worker_for::<P>("first", &model, &[]).await;
    let task = world.submit().await;
    assert_has(&model.request(3).await, &["First words", "test -e two.txt"]);
    model.request(4).await;

    P::log_in(&world.scratch, "person", &model);
    let person = world.cli.with("HOME", &world.scratch.arg("person"));
    let taken = person.run(&["takeover", "--json", &task.id, "by hand"]).await.exits(0).json();
    assert_has(&read(world.scratch.path("by hand/draft.txt")), &["Second words"]);
    let command = resume(taken["resume"].as_str().unwrap());
    as_user::<P>(&world, "person", &model, &world.scratch.path("by hand"), &Vec::from_iter(command.split(' '))).await;

    assert_has(&model.request(5).await, &["First words", "Second words", "Where-were-we"]);
    assert_has(&task.log().await, &["conversation of the last implement job"]);
    assert_eq!(task.log().await.matches("The agent's conversation is ").count(), 2);
}

#[tokio::test]
async fn claude_gets_what_the_bare_program_gets_under_bubblewrap() {
    gets_what_the_bare_program_gets::<Claude>("bubblewrap").await;
}

#[tokio::test]
async fn claude_gets_what_the_bare_program_gets_under_landlock() {
    gets_what_the_bare_program_gets::<Claude>("landlock").await;
}

#[tokio::test]
async fn claude_gets_what_the_bare_program_gets_without_a_sandbox() {
    gets_what_the_bare_program_gets::<Claude>("off").await;
}

#[tokio::test]
async fn codex_gets_what_the_bare_program_gets() {
    for sandbox in SANDBOX_MODES {
        gets_what_the_bare_program_gets::<Codex>(sandbox).await;
    }
}

#[tokio::test]
async fn a_change_does_not_instruct_claude_as_its_reviewer() {
    a_change_does_not_instruct_its_reviewer::<Claude>().await;
}

#[tokio::test]
async fn a_change_does_not_instruct_codex_as_its_reviewer() {
    a_change_does_not_instruct_its_reviewer::<Codex>().await;
}

#[tokio::test]
async fn a_revision_and_a_person_go_on_in_claudes_conversation() {
    a_revision_and_a_person_go_on_in_the_conversation::<Claude>(|command| format!("{command} -p Where-were-we")).await;
}

#[tokio::test]
async fn a_revision_and_a_person_go_on_in_codexs_conversation() {
    let headless = |command: &str| command.replace("resume --cd .", "exec --cd . resume") + " Where-were-we";
    a_revision_and_a_person_go_on_in_the_conversation::<Codex>(headless).await;
}

#[tokio::test]
async fn bad_imports_and_a_server_that_hangs_are_named_and_stop_nothing() {
    let mut world = World::without_workers(&settings::<Claude>("trust_repository = true", IMPLEMENT_ONLY)).await;
    let private = world.scratch.file("first-home/private.md", "MARK_PRIVATE");
    let searches = json!({"tool": "Grep", "input": {"pattern": "PRIVATE", "path": private, "output_mode": "content"}});
    let turns = [searches, Claude::writes(&world.scratch.path("first/tasks/1/tree/work.txt"), "Work"), says("Done.")];
    let model = Model::start(&world.scratch, "model", &turns).await;
    world.add_worker_for::<Claude>("first", &model, &[]).await;
    world.scratch.file("first-home/.claude/settings.json", json!({"env": {"MCP_TIMEOUT": "500"}}).to_string());
    let [utf16, ..] = as_people_save_it("MARK_LOOPING\n@../CLAUDE.md\n");
    write(world.origin.path.join("docs/loop.md"), utf16);
    write(world.origin.path.join("shared/one/SKILL.md"), described("one", "MARK_LINKED"));
    std::fs::create_dir(world.origin.path.join(".claude")).unwrap();
    for (target, link) in [(private.as_str(), "AGENTS.md"), ("../shared", ".claude/skills"), ("..", "shared/one/up")] {
        std::os::unix::fs::symlink(target, world.origin.path.join(link)).unwrap();
    }
    world.origin.git(&["add", "--all"]);
    let imports = format!("@docs/loop.md @{private} @~/private.md @../../../../first-home/private.md and ask @ann");
    let servers = json!({"mcpServers": {"slow": {"command": "sleep", "args": ["600"]}}});
    world.origin.commit(&[
        ("CLAUDE.md", &imports),
        (".mcp.json", &servers.to_string()),
        (".claude/settings.json", "{,"),
    ]);

    let task = world.submit().await;

    task.completes().await;
    assert_eq!(Vec::from_iter(markers(&model.requests())), ["MARK_LINKED", "MARK_LOOPING"]);
    let log = task.log().await;
    assert_eq!(log.matches("since it leaves the repository").count(), 4, "{log}");
    assert_has(
        &log,
        &[
            "which docs/loop.md imports, a second time, since the imports loop",
            "without the MCP server slow",
            ".claude/settings.json, which cannot be parsed",
        ],
    );
}
