//! What real repositories have: submodules, LFS, more files than a task needs, odd names, and rules for commits.

use std::{fs, os::unix::fs::symlink};

use crate::harness::{
    forge::{Gitea, Site},
    *,
};

const SANDBOXED: (&str, &str) = ("DROVER_SANDBOX", "bubblewrap");
const LFS: &str = "*.bin filter=lfs -text\n";

/// A world whose one worker has a sandbox.
async fn sandboxed(settings: &str) -> World {
    let mut world = World::without_workers("").await;
    world.configure(&format!("{QUICK}sandbox.write = [{:?}]\n{settings}", world.scratch.arg("agent"))).await;
    world.add_worker("first", &[SANDBOXED]).await;
    world
}

fn add_submodule(to: &Repo, url: &str, path: &str) {
    to.git(&["-c", "protocol.file.allow=always", "submodule", "add", url, path]);
    to.commit(&[]);
}

#[tokio::test]
async fn a_checkout_gets_the_submodules_and_lfs_files_that_it_lacks_from_its_own_origin() {
    let world = sandboxed("checks = ['grep large data.bin && cat vendor/lib/README.md']").await;
    Repo::new(&world.scratch, "lib");
    add_submodule(&world.origin, "../lib", "vendor/lib");
    world.origin.git(&["lfs", "install", "--local"]);
    world.origin.commit(&[(".gitignore", "vendor/\n"), (".gitattributes", LFS), ("data.bin", "large\n")]);
    let checkout = Repo::at(&world.scratch, &world.scratch.path("elsewhere/checkout"));
    let no_lfs = ["-c", "filter.lfs.process=", "-c", "filter.lfs.smudge=", "-c", "filter.lfs.required=false"];
    world.origin.git(&[&no_lfs[..], &["clone", world.origin.url(), checkout.url()]].concat());
    world.cli.run(&["project", "update", "demo", "--repo", checkout.url()]).await.ok();

    let branch = world.submit().await.completes().await.branch;

    assert_eq!(checkout.git(&["diff", "--name-only", "HEAD", &branch]), "work.txt");
}

#[tokio::test]
async fn work_in_a_submodule_is_never_dropped_in_silence() {
    let world = sandboxed("").await;
    let lib = Repo::new(&world.scratch, "lib");
    add_submodule(&world.origin, "../lib", "lib");
    world.origin.git(&["submodule", "deinit", "lib"]);
    lib.commit(&[("version", "2\n")]);
    lib.git(&["tag", "v2"]);
    world.agent.on_try("implement", 1, "git -C lib checkout -q v2; echo patched >>lib/version");
    world.agent.on_try("implement", 2, "usual; touch lib/new.c");

    let task = world.submit().await;
    task.completes().await;

    assert_has(&task.prompts("implement")[1], &["the changes are lost in lib;"]);
    assert_has(&task.log().await, &["new files in a submodule are left out: lib/new.c"]);
}

#[tokio::test]
async fn submodules_are_there_at_any_depth_and_can_be_moved_but_not_edited() {
    let world = sandboxed("checks = ['grep -x 2 lib/version && cat lib/inner/README.md && test ! -e lib/junk']").await;
    let (lib, inner) = (Repo::new(&world.scratch, "lib"), Repo::new(&world.scratch, "inner"));
    add_submodule(&lib, "../inner", "inner");
    lib.commit(&[("version", "1\n")]);
    add_submodule(&world.origin, "../lib", "lib");
    world.origin.git(&["submodule", "deinit", "lib"]);
    let newer = lib.commit(&[("version", "2\n")]);
    lib.git(&["tag", "v2"]);
    world.agent.on_try("implement", 1, "note status \"($(git status --short))\"; echo mine >lib/inner/README.md");
    // Git would run this if it looked into the submodule for changes.
    let ran = world.scratch.arg("ran");
    let plant = format!("cd lib; rm .git; git init -q; git fetch -q; git config core.fsmonitor 'touch {ran}'; exit 1");
    world.agent.on_try("implement", 2, &plant);
    world.agent.on_try("implement", 3, "git -C lib checkout -q v2; touch lib/junk");

    let task = world.submit().await;

    let branch = task.completes().await.branch;
    assert_eq!(world.agent.note("status").await, "()");
    assert_has(&task.prompts("implement")[1], &["the changes are lost in lib/inner;"]);
    assert_eq!(world.origin.tip(&format!("{branch}:lib")), newer);
    assert_eq!(world.origin.git(&["diff", "--name-only", "main", &branch]), "lib");
    assert!(!world.scratch.path("ran").exists());

    lib.git(&["submodule", "deinit", "inner"]);
    fs::remove_dir_all(&inner.path).unwrap();
    fs::remove_dir_all(world.workers[0].data.join("clones")).unwrap();
    assert_has(
        &world.submit().await.blocks("REPOSITORY_UNUSABLE").await,
        &["submodule inner", "git.submodules = false"],
    );
    world.configure(&format!("{QUICK}git.submodules = false\nagent.command = ['sh', '-c', 'ls -A lib >listed']")).await;
    assert_eq!(world.submit().await.delivers("listed").await, "");
}

#[tokio::test]
async fn an_lfs_file_is_there_and_a_changed_one_is_delivered_with_its_object_by_another_worker() {
    let mut site =
        Site::<Gitea>::start("", &format!("{QUICK}checks = ['grep changed data.bin && grep kept other.bin']")).await;
    site.origin.git(&["lfs", "install", "--local"]);
    site.origin.commit(&[(".gitattributes", LFS), ("data.bin", "large\n"), ("other.bin", "kept\n")]);
    site.origin.git(&["push", "forge", "main"]);
    let elsewhere = format!("printf '[lfs]\\nurl = http://{}\\n' >.lfsconfig", site.scratch.dead_end());
    site.agent.on_try("implement", 1, &format!("echo changed >>data.bin; {elsewhere}; gate changed"));
    site.agent.on_try("implement", 2, "note status \"$(git diff --name-only HEAD | xargs)\"");
    let task = site.submit().await;
    site.agent.reaches("changed").await;

    site.workers[0].process.signal(Signal::INT);
    site.workers[0].process.ends().await;
    site.add_worker("second", &[]).await;

    assert_has(&task.blocks("PROTECTED_PATH").await, &[".lfsconfig"]);
    task.direct("approve", &[]).await;
    let tip = site.fetch(&site.published(&task, 1).await.branch);
    assert_eq!(site.agent.note("status").await, ".lfsconfig data.bin");
    assert_has(&site.origin.show(&tip, "data.bin"), &["version https://git-lfs", "size 14"]);
    site.origin.git(&["lfs", "fetch", "forge", &tip]);
    assert_eq!(site.origin.git(&["cat-file", "--filters", &format!("{tip}:data.bin")]), "large\nchanged");
}

#[tokio::test]
async fn a_sparse_and_partial_clone_fetches_what_the_task_needs_and_loses_no_other_file() {
    let world = sandboxed("git = { sparse = ['apps/web'], filter = 'blob:none' }\nchecks = ['test ! -e docs']").await;
    let (origin, lines) = (&world.origin, "1\n2\n3\n4\n5\n6\n");
    origin.git(&["config", "uploadpack.allowFilter", "true"]);
    origin.git(&["lfs", "install", "--local"]);
    origin.commit(&[(".gitattributes", LFS), ("apps/web/logo.bin", "logo\n"), ("docs/film.bin", "film\n")]);
    origin.commit(&[
        ("apps/web/page", "page\n"),
        ("apps/api/main", lines),
        ("docs/guide", "guide\n"),
        ("docs/more", "more\n"),
    ]);
    let first = "note seen \"$(find . -name .git -prune -o -type f -print | sort | xargs) $(cat apps/web/logo.bin) ($(git status --short))\"
                 usual; mkdir apps/api; printf 'one\\n2\\n3\\n4\\n5\\n6\\n' >apps/api/main; echo new >apps/api/new; gate working";
    world.agent.on_try("implement", 1, first);
    let task = world.submit().await;
    world.agent.reaches("working").await;

    // A person's commit on the branch, outside the checkout, has to be merged.
    let branch = task.get().await.branch;
    origin.git(&["switch", "--create", &branch]);
    origin.commit(&[
        ("apps/api/main", &lines.replace('6', "six")),
        ("docs/guide", "better\n"),
        ("docs/new", "theirs\n"),
    ]);
    origin.git(&["switch", "main"]);
    world.agent.open("working");

    assert_eq!(task.delivers("apps/api/main").await, "one\n2\n3\n4\n5\nsix");
    let seen = "./.gitattributes ./.gitignore ./README.md ./apps/web/logo.bin ./apps/web/page logo ()";
    assert_eq!(world.agent.note("seen").await, seen);
    let changes = "M\tapps/api/main\nA\tapps/api/new\nM\tdocs/guide\nA\tdocs/new\nA\twork.txt";
    assert_eq!(origin.git(&["diff", "--name-status", "main", &branch]), changes);
    let clone = fs::read_dir(world.workers[0].data.join("clones")).unwrap().next().unwrap().unwrap().path();
    let held = Repo::at(&world.scratch, &clone).git(&["cat-file", "--batch-all-objects", "--batch-check"]);
    assert_has(&held, &[&origin.tip("main:apps/web/page")]);
    assert_lacks(&held, &origin.tip("main:docs/more"));
}

#[tokio::test]
async fn modes_links_and_any_name_that_git_allows_arrive_as_they_are() {
    let world =
        sandboxed("branch = \"ü/#{{ id }}'$(x)`y`;\\\"&\"\nchecks = ['./run && test -L link && test ! -x tool']").await;
    let (origin, base) = (&world.origin, "release/ö'$HOME;{a}");
    origin.git(&["switch", "--create", base]);
    symlink("/nowhere", origin.path.join("link")).unwrap();
    origin.git(&["add", "link"]);
    origin.commit(&[("tool", "#!/bin/sh\n"), ("folder/file", "a\n"), ("file", "b\n")]);
    let script = r#"
        printf '#!/bin/sh\n' >run; chmod +x run; chmod -x tool; ln -sfn ../outside link
        rm -r folder file; ln -s . folder; mkdir file; echo c >file/inner
        for name in -rf ':(glob)*' 'a "b" \c' "$(printf 'new\nline')" "$(printf 'caf\351')" '{{ id }}' "$(printf '\033[2Jå')"; do
            echo x >"./$name"
        done"#;
    world.agent.on("implement", script);

    let task = world.submit_with(&["--base", base]).await;

    let branch = task.completes().await.branch;
    assert_eq!(branch, "ü/#1'$(x)`y`;\"&");
    let listing = r#"100644 "\033[2J\303\245"|100644 -rf|100644 .gitignore|100644 :(glob)*|100644 README.md|100644 "a \"b\" \\c"|"#.to_owned()
        + r#"100644 "caf\351"|100644 file/inner|120000 folder|120000 link|100644 "new\nline"|100755 run|100644 tool|100644 {{ id }}"#;
    let entries = origin.git(&["ls-tree", "-r", &branch]);
    let entries = entries.lines().map(|entry| format!("{} {}", &entry[..6], entry.split_once('\t').unwrap().1));
    assert_eq!(entries.collect::<Vec<_>>().join("|"), listing);
    assert_eq!(origin.show(&branch, "link"), "../outside");
    let diff = task.drover("diff", &[]).await.ok();
    assert_has(&diff, &["b/:(glob)*", "b/file/inner", "a/folder/file", "new mode 100644", "caf\\351"]);
    assert_lacks(&(diff + &task.drover("show", &[]).await.ok()), "\x1b");
}

#[tokio::test]
async fn a_commit_is_fixed_checked_and_signed_under_the_projects_author() {
    let commit = r#"{ author = 'Shop Bot <bot@shop.test>', sign = true, check = '''
        grep -q "^Do the work" "$DROVER_COMMIT_MESSAGE" && ! git diff --cached | grep TODO''' }"#;
    let world = sandboxed(&format!("fix = ['sed -i s/try/Try/ work.txt']\ncommit = {commit}")).await;
    world.agent.on_try("implement", 1, "usual; echo TODO >notes");
    world.agent.on_try("implement", 2, "rm notes");
    let task = world.submit().await;
    assert_has(&task.blocks("REPOSITORY_UNUSABLE").await, &["cannot sign", "user.signingKey"]);

    let (key, mut keygen) = (world.scratch.arg("key"), world.scratch.command("ssh-keygen"));
    Output::of(&world.scratch, keygen.args(["-q", "-t", "ed25519", "-N", "", "-f", &key])).await.ok();
    let signers = world.scratch.file("signers", format!("* {}", read(format!("{key}.pub"))));
    let settings =
        format!("[user]\nsigningKey = {key}\n[gpg]\nformat = ssh\n[gpg \"ssh\"]\nallowedSignersFile = {signers}\n");
    world.scratch.file("home/.gitconfig", settings);
    task.direct("retry", &[]).await;

    assert_eq!(task.delivers("work.txt").await, "Try 1");
    assert_has(&task.prompts("implement")[1], &["the commit.check command", "+TODO"]);
    let range = format!("main..{}", task.get().await.branch);
    assert_eq!(world.origin.git(&["log", "--format=%G? %an <%ae>", &range]), "G Shop Bot <bot@shop.test>");
}

#[tokio::test]
async fn setup_gets_copied_files_and_runs_again_when_a_lockfile_changes() {
    let setup = "setup = ['mkdir -p build; ! grep broken lock && cat .env conf/local/key lock | xargs >>build/setups']";
    let world = sandboxed(&format!(
        "{setup}\nsetup_when = ['lock']\ncopy = ['.env', 'conf/local/key']\nchecks = ['cat build/setups']"
    ))
    .await;
    world.origin.commit(&[
        ("lock", "v1\n"),
        ("conf/main", ""),
        (".gitignore", "/build\n.env\nlocal/\nnode_modules/\n"),
    ]);
    for (name, content) in
        [(".env", "mine"), ("conf/local/key", "key"), ("conf/local/other", ""), ("node_modules/a/.env", "")]
    {
        write(world.origin.path.join(name), format!("{content}\n"));
    }
    world.agent.on_try("implement", 1, "usual; echo broken >lock");
    world.agent.on_try("implement", 2, "echo v2 >lock");

    let task = world.submit().await;

    task.completes().await;
    assert_eq!(task.route().await, "implement verify implement verify deliver");
    assert_has(&task.prompts("implement")[1], &["! grep broken lock"]);
    assert_has(
        &task.log().await,
        &["[copy] .env, conf/local/key\n", "implement - mine key v1\n", "verify - mine key v2\n"],
    );

    world.scratch.file("first/files/demo/.env", "workers\n");
    world.scratch.file("first/files/demo/conf/local/key", "own\n");
    world.agent.on_try("implement", 1, "usual");
    let task = world.submit().await;
    task.completes().await;
    assert_eq!(task.log().await.matches("verify - workers own v1\n").count(), 1);

    world.agent.on_try("implement", 1, "sed -i /.env/d .gitignore");
    world.agent.on_try("implement", 2, "echo .env >>.gitignore; rm .env; usual");
    let task = world.submit().await;
    assert!(!world.origin.files(&task.completes().await.branch).contains(&".env".into()));
    assert_has(&task.prompts("implement")[1], &["private files that `copy` brought: .env"]);
}

#[tokio::test]
async fn jobs_on_one_machine_each_get_a_slot_with_ports_and_a_service_that_ends_with_them() {
    let mut world = World::without_workers("").await;
    let (agent, ended) = (world.scratch.arg("agent"), world.scratch.arg("ended"));
    let serve = "python3 -c \"import socket, sys, time; s = socket.socket(socket.AF_UNIX); s.bind(sys.argv[1]); s.listen(); time.sleep(600)\"";
    let socket = format!("{agent}/$DROVER_SLOT.socket");
    let settings = format!(
        "{QUICK}limits.jobs_per_worker = 1\nsandbox.write = ['{agent}']\n\
         before_job = ['''rm -f {socket}; {serve} {socket} & until test -S {socket}; do sleep 0.02; done; echo ready''']\n\
         after_job = ['echo $DROVER_TASK_ID $DROVER_PHASE >>{ended}', 'false']"
    );
    world.configure(&settings).await;
    for name in ["first", "second"] {
        world.add_worker(name, &[SANDBOXED, ("DROVER_PORT_BASE", "30000")]).await;
    }
    let connect =
        format!("python3 -c 'import socket, sys; socket.socket(socket.AF_UNIX).connect(sys.argv[1])' {socket}");
    let script =
        format!("{connect} && note slot$DROVER_SLOT $DROVER_PORT_FIRST-$DROVER_PORT_LAST; usual; gate $DROVER_TASK_ID");
    world.agent.on("implement", &script);
    let tasks = world.submit_many(2).await;

    assert_eq!([world.agent.note("slot0").await, world.agent.note("slot1").await], ["30000-30019", "30020-30039"]);
    tasks[0].direct("cancel", &[]).await;
    world.agent.open("2");

    tasks[1].completes().await;
    assert_has(
        &tasks[1].log().await,
        &["implement - ready\n", "Warning: the after_job command `false` exited with code 1"],
    );
    eventually("`after_job` has run for each job", async || {
        ["1 implement\n", "2 implement\n"].iter().all(|line| read(&ended).contains(line))
    })
    .await;
    eventually("no service is left", async || !world.scratch.processes().iter().any(|line| line.contains(".socket")))
        .await;
}
