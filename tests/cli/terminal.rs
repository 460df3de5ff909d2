//! The CLI as people use it all day: watching, colour, contexts, completions and manual pages.

use crate::harness::*;

const RED: &str = "\x1b[38;5;1m";

#[tokio::test]
async fn a_watched_list_follows_tasks_in_and_out_of_its_filter_across_a_restart() {
    let mut world = World::start(IMPLEMENT_ONLY).await;
    world.agent.on_try("implement", 1, "true");
    let first = world.submit().await;
    first.blocks("NO_CHANGE").await;
    let watch = ["list", "--watch", "--needs-person"];
    let (mut pipe, mut screen) = (world.cli.start(&watch), world.cli.start_on_terminal(&watch));
    pipe.prints("1  demo  blocked").await;
    screen.prints(&format!("{RED}blocked")).await;

    world.server.restart().await;
    let second = world.task(world.cli.run(&["submit", "--project", "demo", "Another"]).await.ok().trim());
    pipe.prints("2  demo  blocked").await;
    first.direct("cancel", &[]).await;
    pipe.prints("1  demo  cancelled").await;
    assert_eq!(pipe.stdout().lines().count(), 3, "{}", pipe.stdout());
    assert_lacks(&pipe.stdout(), "\x1b");
    eventually("the screen shows only the second", async || {
        let shown = screen.stdout();
        shown.rsplit("\x1b[H").next().is_some_and(|frame| frame.contains("Another") && !frame.contains("Do the work"))
    })
    .await;

    let listed = world.cli.run(&["list", "--needs-person", "--json"]).await.json_lines();
    assert_eq!(listed.iter().map(|task| task["id"].as_str().unwrap()).collect::<Vec<_>>(), [&second.id]);
    assert_has(&world.cli.start_on_terminal(&["list"]).ends().await.ok(), &[RED]);
    let plain = world.cli.with("NO_COLOR", "1").start_on_terminal(&["list"]).ends().await.ok();
    for uncoloured in [plain, world.cli.run(&["list"]).await.ok()] {
        assert_has(&uncoloured, &["blocked"]);
        assert_lacks(&uncoloured, "\x1b");
    }
    world.cli.run(&["list", "--watch", "--reason", "nonsense"]).await.refused(&["TRIES_SPENT"]);
}

#[tokio::test]
async fn a_context_picks_a_server_and_its_own_token() {
    let (work, home) = (World::without_workers("").await, World::without_workers("").await);
    work.submit().await;
    let cli = Cli::new(&work.scratch);
    let count =
        async |cli: &Cli, flags: &[&str]| cli.run(&[&["list", "--json"], flags].concat()).await.json_lines().len();
    let add = async |name: &str, url: &str, file: &str| {
        cli.run(&["context", "add", name, "--server", url, "--token-file", file]).await
    };
    add("work", &work.server.url, "server/admin.token").await.ok();
    add("home", &home.server.url, "server/admin.token").await.refused(&["token"]);
    add("home", &home.server.url, &home.scratch.arg("server/admin.token")).await.ok();
    add("local", &home.server.url, "server/admin.token").await.exits(2);
    cli.run(&["context", "add", "bare"]).await.exits(2);

    cli.run(&["list"]).await.refused(&["no server runs"]);
    cli.run(&["context", "use", "wrok"]).await.refused(&["local, home, work"]);
    cli.run(&["context", "use", "work"]).await.ok();
    let elsewhere = cli.inside(&work.origin.path).with("DROVER_TOKEN", "that of another server");
    assert_eq!(count(&elsewhere, &[]).await, 1);
    assert_eq!(count(&cli, &["--context", "home"]).await, 0);
    assert_eq!(count(&cli.with("DROVER_CONTEXT", "home"), &[]).await, 0);
    assert_eq!(count(&work.cli.with("DROVER_CONTEXT", "home"), &[]).await, 1, "DROVER_SERVER goes first");
    assert_eq!(count(&work.cli, &["--context", "home"]).await, 0);
    work.cli.run(&["list", "--context", "local"]).await.refused(&["no server runs"]);
    cli.run(&["list", "--data", "nothing"]).await.refused(&["no server runs"]);
    cli.run(&["up", "--context", "work"]).await.exits(2);
    let listed = cli.run(&["context", "list", "--json"]).await.json_lines();
    assert_eq!(listed.iter().find(|it| it["current"] == true).unwrap()["server"], work.server.url);

    let file = work.scratch.path("home/.config/drover/contexts.toml");
    assert_lacks(&read(&file), &work.server.token("admin"));
    write(&file, format!("\u{feff}{}", read(&file).replace('\n', "\r\n")));
    cli.run(&["context", "remove", "work"]).await.ok();
    cli.run(&["list"]).await.refused(&["no server runs"]);
    write(&file, "current = [");
    cli.run(&["context", "use", "home"]).await.refused(&["contexts.toml", "fix or remove"]);
    assert_eq!((read(&file).as_str(), count(&work.cli, &[]).await), ("current = [", 1));
}

#[tokio::test]
async fn bash_completes_and_man_shows_what_help_says() {
    let scratch = Scratch::new();
    let cli = Cli::new(&scratch);
    scratch.file("completions", cli.run(&["completions", "bash"]).await.ok());
    let complete = r#"source completions; COMP_WORDS=(drover list --wa) COMP_CWORD=2; _drover drover --wa list; echo "${COMPREPLY[@]}""#;
    assert_eq!(Output::of(&scratch, scratch.command("bash").args(["-c", complete])).await.ok(), "--watch\n");

    cli.run(&["man", "pages/man1"]).await.ok();
    let mut groff = scratch.command("groff");
    let page =
        Output::of(&scratch, groff.args(["-man", "-Tascii", "-P-cbu", "pages/man1/drover-token-create.1"])).await;
    for text in [page.ok(), cli.run(&["token", "create", "--help"]).await.ok()] {
        assert_has(&text, &["--role", "Examples:", "drover token create ann"]);
    }
    cli.run(&["man", "completions"]).await.refused(&["name another folder"]);
}
