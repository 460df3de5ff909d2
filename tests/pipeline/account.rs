//! The files that people give an agent, and what the agent says of its own change.

use crate::harness::*;

#[tokio::test]
async fn attachments_reach_the_agent_and_its_pictures_and_claims_reach_review() {
    let mut world = World::with_sandbox("bubblewrap", "phases = ['implement', 'review']").await;
    let (trace, shot) = (world.scratch.file("a trace.txt", "At line 7"), world.scratch.file("shot.png", PICTURE));
    world.agent.on(
        "implement",
        "cp ../plan/attachments/a*.txt work.txt; mkdir ../plan/pictures; cd ../plan/pictures
         cp ../attachments/shot.png after.png; echo '<svg/>' >page.svg; ln -s ../attachments/shot.png link.png
         echo 'Dates now keep their zone.'",
    );
    world.agent.on("review", "cmp ../plan/pictures/after.png ../plan/attachments/shot.png && usual");

    let task = world.submit_with(&["--attach", &trace, "--attach", &shot]).await;

    let done = task.completes().await;
    assert_has(&task.artefact("change.diff").await.unwrap(), &["+At line 7"]);
    assert_has(&task.prompts("implement")[0], &["plan/attachments/a trace.txt", "plan/attachments/shot.png"]);
    assert_has(&task.prompts("review")[0], &["the agent's claims", "Dates now keep their zone.", "pictures/after.png"]);
    assert_eq!(
        Vec::from_iter(done.artefacts.iter().filter(|name| name.starts_with("pictures/"))),
        ["pictures/after.png"]
    );
    assert_has(&task.log().await, &["left out of the pictures: link.png, page.svg"]);
    task.drover("export", &["out"]).await.ok();
    assert_eq!(std::fs::read(world.scratch.path("out/pictures/after.png")).unwrap(), PICTURE);
    world.workers.clear();
    world.server.browse("tests/dashboard/files.mjs", &[]).ends().await.ok();
}

#[tokio::test]
async fn an_attachment_that_is_too_large_or_named_like_a_path_is_refused() {
    let world = World::without_workers("").await;
    let large = world.scratch.file("large.bin", vec![0; drover::limits::ATTACHMENT + 1]);
    for (file, why) in [(&*large, "10 MiB"), ("absent.txt", "cannot attach absent.txt"), ("home", "cannot attach home")]
    {
        world.cli.run(&["submit", "--project", "demo", "Do it", "--attach", file]).await.refused(&[why]);
    }
    for name in ["../../.ssh/config", "/etc/passwd", "..", ""] {
        let attachments = vec![drover::v1::Artefact { name: name.into(), content: b"x".into() }];
        let request = drover::v1::CreateTaskRequest {
            project: "demo".into(),
            title: "Do it".into(),
            attachments,
            ..Default::default()
        };
        let refused = world.api.tasks().create_task(request).await.unwrap_err();
        assert_eq!(refused.code(), tonic::Code::InvalidArgument);
        assert_has(refused.message(), &["cannot name an attachment"]);
    }
    assert!(world.database.sql("SELECT id FROM tasks").await.is_empty());
}

#[tokio::test]
async fn the_agent_writes_each_subject_and_a_review_can_have_one_changed() {
    let world =
        World::start("phases = ['implement', 'review', 'deliver']\ncommit.message = 'shop: {{ subject }}'").await;
    world.agent.on_try("implement", 1, "usual; artefact plan/commit-subject.txt 'keep the zone'");
    world.agent.on_try("implement", 2, "usual; artefact plan/commit-subject.txt 'stuff'");
    world.agent.on_try("implement", 3, "artefact plan/commit-subject.txt 'cover leap years'");
    for nth in [1, 2] {
        world.agent.on_try("review", nth, "review revise false 'Not yet'");
    }

    let branch = world.submit().await.completes().await.branch;

    let subjects = world.origin.git(&["log", "--format=%s", &format!("main..{branch}")]);
    assert_eq!(subjects, "shop: cover leap years\nshop: keep the zone");
}
