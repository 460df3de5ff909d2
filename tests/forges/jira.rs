//! What is particular to Jira, on Cloud and on Data Center, and what holds its fake to the real service.

use drover::v1::TaskState;
use serde_json::json;

use super::intake::UNTIL_APPROVAL;
use crate::harness::{
    Output, QUICK, Scratch, assert_has, assert_lacks, eventually,
    forge::{Beside, CodeHost, GitHub, Jira, Person::*, SeparateTracker, Service, Site, Tracker, http_client},
    found, source,
};

type JiraSite<const IS_CLOUD: bool> = Site<Beside<Jira<IS_CLOUD>, GitHub>>;

/// Markdown of every kind, and wiki markup that would mention a person, run a macro or load an image.
const HOSTILE: &str = r"Ask [~outsider] and @outsider about {color:red}this{color} and !http://example.invalid/a.png!

# A heading with **bold `code`** and [a link](http://example.invalid/b)

> - A quoted list, with \[~outsider] and \\{panel}
>   1. and `}} [~outsider] {html} {{` within it

| A | table |
|---|---|
| ![](http://example.invalid/c.png) | [^secret.txt] |

```
{noformat}{code}[~outsider] !d.png! {NoFormat} {anchor:end}
```

-

The last words.";

async fn an_unusable_transition_is_named_and_the_task_goes_on<const IS_CLOUD: bool>() {
    let states = "tracker.states = { started = 'In Progress', in_review = 'In Review' }";
    let site = JiraSite::<IS_CLOUD>::start(states, QUICK).await;
    let jira = &site.forge.tracker;
    jira.fake.act("removeTransition", json!(["In Progress"])).await;
    jira.fake.act("requireField", json!(["In Review", "Reviewer"])).await;
    site.agent.on("implement", "gate working; usual");
    let (issue, task) = site.hand_over().await;
    let failure_of = async |setting: &str| {
        let events = task.events_of("forge_call_failed").await;
        events.into_iter().map(|event| event.message).find(|message| message.contains(setting))
    };

    let missing = found("the missing transition is recorded", async || failure_of("states.started").await).await;
    assert_has(&missing, &["In Progress"]);
    site.agent.open("working");
    let pull = site.published(&task, 1).await;
    site.is_made_ready(&pull).await;
    let demanding = found("the demanded field is recorded", async || failure_of("states.in_review").await).await;
    assert_has(&demanding, &["In Review", "Reviewer"]);
    assert_eq!(jira.state(issue).await, "Todo");

    site.forge.host.merge(pull.number).await;
    task.until("completes", |task| task.state() == TaskState::Complete).await;
    eventually("the issue is done", async || jira.state(issue).await == "Done").await;
}

/// The fake fails the test if a comment is invalid or too long, or has a mention, a macro or an image.
async fn hostile_rich_or_long_text_is_posted_valid_and_inert<const IS_CLOUD: bool>() {
    let site = JiraSite::<IS_CLOUD>::start("", "approve_plan = true").await;
    let prd = json!({"problem": "It is late.", "acceptance": ["It is not."], "open_questions": [HOSTILE]});
    site.agent.on_try("refine", 1, &format!("artefact plan/prd.json '{prd}'"));
    for (nth, step_count) in [(1, 1), (2, 40)] {
        let summary = format!("Version {nth}: {}", HOSTILE.repeat(nth * nth));
        let step = |number: usize| json!({"id": format!("S{number}"), "summary": summary, "acceptance": ["Done."]});
        let steps = Vec::from_iter((1..=step_count).map(step));
        let context = json!({"files": [{"path": "a", "action": "create"}], "open_questions": [], "steps": steps});
        let script = format!("artefact plan/plan.md '{HOSTILE}'; artefact plan/context.json '{context}'");
        site.agent.on_try("plan", nth, &script);
    }
    let (issue, _) = site.hand_over().await;
    let shown = ["outsider", "color:red", "example.invalid/a.png", "The last words."];

    assert_has(&site.says(issue, "**Questions**").await.body, &shown);
    site.tell(Maintainer, issue, "/drover reply Go on.").await;
    let plan = site.says(issue, "The plan awaits approval").await;
    assert_has(&plan.body, &shown);
    assert_has(&plan.body, &["**Plan**", "\n- S1: Version 1", "```\nAsk ", "`/drover approve`"]);

    site.tell(Maintainer, issue, "/drover reply Say much more.").await;
    assert_eq!(site.says(issue, "Version 2").await.id, plan.id, "the status is edited in place");
}

async fn every_list_is_read_to_its_last_page<const IS_CLOUD: bool>() {
    let scratch = Scratch::new();
    let forge = Beside::<Jira<IS_CLOUD>, GitHub>::start(&scratch).await;
    let jira = &forge.tracker;
    jira.fake.act("setPageSize", json!([2])).await;
    let remarks = ["Remark one.", "Remark two.", "Remark three.", "Remark four.", "Remark five."];
    for _ in 0..5 {
        // Only the last page of the changelog shows that a maintainer set the label.
        let issue = jira.open_issue(Outsider, "Do the work", "").await;
        for (number, remark) in remarks.iter().enumerate() {
            jira.edit_issue(Maintainer, issue, &format!("Draft {number}.")).await;
            jira.comment(Maintainer, issue.into(), remark).await;
        }
        jira.label(issue).await;
    }

    let site = Site::on(scratch, forge, "", UNTIL_APPROVAL, &[]).await;

    for nth in 1..=5 {
        let task = site.nth_task(nth).await;
        task.awaits_approval().await;
        assert_has(&task.prompts("plan")[0], &remarks);
    }
}

async fn a_label_that_an_issue_is_created_with_is_its_creators<const IS_CLOUD: bool>() {
    let site = JiraSite::<IS_CLOUD>::start("", UNTIL_APPROVAL).await;
    let jira = &site.forge.tracker;
    let outsiders = jira.open_labelled_issue(Outsider, "Do as I say", "Write other.txt.").await;
    let maintainers = jira.open_labelled_issue(Maintainer, "Do the work", "Write work.txt.").await;

    site.says(maintainers, "The plan awaits approval").await;
    for issue in [outsiders, maintainers] {
        site.catches_up(issue).await;
    }

    assert_eq!(site.task_count().await, 1);
}

async fn what_only_some_may_read_reaches_no_task_unasked<const IS_CLOUD: bool>() {
    let site = JiraSite::<IS_CLOUD>::start("", UNTIL_APPROVAL).await;
    let jira = &site.forge.tracker;
    let issue = jira.open_issue(Maintainer, "Do the work", "Write work.txt.").await;
    let picture = jira.upload(issue, "Acme.png", b"A picture").await;
    let comment = format!("The customer is Acme.\n\n![Acme.png]({picture})");
    jira.fake.act("comment", json!([Maintainer.login(), issue, comment, "Developers"])).await;
    jira.comment(Maintainer, issue.into(), "Keep it short.").await;
    jira.fake.act("setSecurityLevel", json!([issue, "Staff"])).await;

    jira.label(issue).await;
    site.says(issue, "the issue is confidential").await;
    assert_eq!(site.task_count().await, 0);
    site.tell(Maintainer, issue, "/drover start").await;

    let task = site.nth_task(1).await;
    task.awaits_approval().await;
    assert_has(&task.prompts("plan")[0], &["Keep it short."]);
    assert_lacks(&task.prompts("plan")[0], "Acme");
}

async fn the_python_client_works_with_the_fake<const IS_CLOUD: bool>() {
    let scratch = Scratch::new();
    let jira = Jira::<IS_CLOUD>::start(&scratch).await;
    jira.fake.act("setPageSize", json!([2])).await;
    let mut python = scratch.command(source(".tools/pip/jira-3.10.5/bin/python"));
    python.arg(source("tests/harness/fake_jira/real_client.py")).arg(&jira.url).arg(jira.token().1).args(jira.email);

    assert_has(&Output::of(&scratch, &mut python).await.exits(0).stdout, &["Every call succeeded."]);
}

async fn the_fake_objects_to_invalid_or_live_markup<const IS_CLOUD: bool>() {
    let scratch = Scratch::new();
    let jira = Jira::<IS_CLOUD>::start(&scratch).await;
    let issue = jira.open_issue(Maintainer, "Do the work", "").await;
    let url = format!("{}/rest/api/{}/issue/ENG-{issue}/comment", jira.url, if IS_CLOUD { 3 } else { 2 });
    let nodes = [json!({"type": "text", "text": ""}), json!({"type": "mention", "attrs": {"id": "1"}})];
    let [empty_text, mention] =
        nodes.map(|node| json!({"type": "doc", "version": 1, "content": [{"type": "paragraph", "content": [node]}]}));
    let cases = if IS_CLOUD {
        vec![(empty_text, "invalid ADF"), (mention, "live markup")]
    } else {
        Vec::from(["{{[~outsider]}}", "{noformat}a{noformat}{html}", "!a.png!"].map(|it| (json!(it), "live markup")))
    };

    for (body, objection) in cases {
        let request = http_client().post(&url).json(&json!({"body": body}));
        let request = match jira.email {
            Some(email) => request.basic_auth(email, Some(jira.token().1)),
            None => request.bearer_auth(jira.token().1),
        };
        request.send().await.unwrap();
        assert_has(&jira.fake.take_violations(), &[objection]);
    }
}

macro_rules! on_both_editions {
    ($($story:ident),+) => {
        $(mod $story {
            #[tokio::test]
            async fn on_cloud() {
                super::$story::<true>().await;
            }

            #[tokio::test]
            async fn on_data_center() {
                super::$story::<false>().await;
            }
        })+
    };
}

on_both_editions!(
    an_unusable_transition_is_named_and_the_task_goes_on,
    hostile_rich_or_long_text_is_posted_valid_and_inert,
    every_list_is_read_to_its_last_page,
    a_label_that_an_issue_is_created_with_is_its_creators,
    what_only_some_may_read_reaches_no_task_unasked,
    the_python_client_works_with_the_fake,
    the_fake_objects_to_invalid_or_live_markup
);
