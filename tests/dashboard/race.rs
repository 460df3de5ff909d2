//! Comparing a race's candidates, and picking another.

use super::MARKUP;
use crate::harness::{
    forge::{Gitea, Site},
    *,
};

#[tokio::test]
async fn a_person_compares_the_candidates_and_picks_another() {
    let site = Site::<Gitea>::start("", &format!("{QUICK}race = 2\nchecks = ['test -s work.txt']")).await;
    site.agent.on("implement", "echo the work of $DROVER_CANDIDATE >work.txt");
    site.agent.on("race-judge", &format!(r#"artefact review/race-judge.json '{{"winner": 2, "reason": "{MARKUP}"}}'"#));
    let task = site.submit().await;
    let first = task.until("awaits its merge", |task| task.reason_code() == "AWAITING_MERGE").await;

    site.server.browse("tests/dashboard/race.mjs", &[]).passes().await;

    let second = task.until("awaits another merge", |task| task.round == 2 && task.is_delivered()).await;
    assert_eq!((first.pr_number, second.pr_number), (1, 2));
    assert_has(&task.artefact("change.diff").await.unwrap(), &["+the work of 1"]);
}
