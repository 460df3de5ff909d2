//! Issues that depend on others.

use crate::harness::{
    QUICK, assert_has,
    forge::{Forge, Person::Maintainer, Site},
};

pub async fn an_issue_waits_for_those_it_depends_on<F: Forge>() {
    let site = Site::<F>::start("", QUICK).await;
    site.agent.on("implement", "echo $DROVER_TASK_ID >>work.txt");
    let forge = &site.forge;
    let by_hand = forge.open_issue(Maintainer, "Decide", "A person does this.").await;
    let (earlier, later) = (by_hand + 1, by_hand + 2);
    forge.open_issue(Maintainer, "Do this first", &format!("Depends on #{later}")).await;
    forge.open_issue(Maintainer, "Then this", &format!("Depends on #{by_hand}, #{earlier} and #99.")).await;
    assert_has(&site.tell(Maintainer, later, "/drover start").await, &["Refused", "#99, which does not exist"]);
    forge.edit_issue(Maintainer, later, &format!("Depends on #{by_hand} and #{earlier}.")).await;
    site.tell(Maintainer, later, "/drover start").await;
    let dependant = site.nth_task(1).await;
    assert_has(&dependant.waits("AWAITING_DEPENDENCY", &[]).await, &[&format!("#{by_hand}, #{earlier}")]);

    let cycle = format!("#{earlier} → #{later} → #{earlier}");
    site.cli.run(&["submit", "--issue", &forge.issue_url(earlier)]).await.refused(&["cycle", &cycle]);
    forge.edit_issue(Maintainer, earlier, "Write work.txt.").await;
    forge.label(earlier).await;
    let first = site.nth_task(2).await;
    forge.close_issue(by_hand).await;
    dependant
        .until("awaits only the task", |task| task.after_issues.is_empty() && task.waits_for == [first.id.as_str()])
        .await;

    let pull = site.published(&first, 1).await;
    site.is_made_ready(&pull).await;
    assert_eq!(dependant.route().await, "", "an open pull request is not yet in the base");
    forge.merge(pull.number).await;
    let pull = site.published(&dependant, 1).await;
    assert_eq!(site.origin.show(&site.fetch(&pull.branch), "work.txt"), format!("{}\n{}", first.id, dependant.id));
}
