//! Several candidates implement one plan, and evidence chooses between them.

use drover::v1::*;

use crate::harness::{Agent, *};

const CHECKED: &str =
    "checks = ['test ! -e broken && for t in tests/*.sh; do test ! -e $t || sh $t || exit 1; done']\n";
const WRITES_ITS_NUMBER: &str = "echo candidate $DROVER_CANDIDATE >work.txt";
const PREFERS_2: &str = r#"artefact review/race-judge.json '{"winner": 2, "reason": "It is the tidiest."}'"#;

async fn racing_world(settings: &str) -> World {
    let world = World::start(&format!("{CHECKED}{settings}")).await;
    world.agent.on("implement", WRITES_ITS_NUMBER);
    world.agent.on("race-judge", PREFERS_2);
    world
}

async fn candidates(world: &World, task: &TaskHandle) -> Vec<TaskHandle> {
    let race = task.until("has a race", |task| task.race.is_some()).await.race.unwrap();
    race.candidates.iter().map(|candidate| world.task(&candidate.task_id)).collect()
}

fn reasons(task: &Task) -> String {
    task.race.clone().unwrap().reasons.join("\n")
}

async fn checked_out(world: &World, task: &TaskHandle, folder: &str, more: &[&str]) -> String {
    task.drover("checkout", &[&[folder], more].concat()).await.ok();
    read(world.scratch.path(folder).join("work.txt"))
}

#[tokio::test]
async fn checks_and_each_others_tests_choose_the_winner_with_no_judge() {
    let mut world = racing_world("limits.revisions = 0\nagent.output = 'claude'").await;
    world.add_worker("second", &[]).await;
    let implement = "echo candidate $DROVER_CANDIDATE >work.txt; mkdir tests
        case $DROVER_CANDIDATE in
          1) echo yes >broken ;;
          2) echo a >>work.txt; echo 'grep -qx a work.txt' >tests/a.sh ;;
          3) printf 'a\\nb\\n' >>work.txt; echo 'grep -qx b work.txt' >tests/b.sh ;;
          4) printf 'a\\nb\\n' >>work.txt ;;
        esac; test -s $DROVER_TASK_DIR/plan/attachments/trace.txt && result 1";
    world.agent.on("implement", implement);
    world.agent.on("any", "usual; result 1");
    let task = world.submit_with(&["--race", "4", "--attach", &world.scratch.file("trace.txt", "A trace")]).await;

    assert_eq!(task.delivers("work.txt").await, "candidate 3\na\nb");

    let (done, candidates) = (task.get().await, candidates(&world, &task).await);
    assert_eq!(task.route().await, "refine plan race-tests review deliver");
    assert_has(
        &reasons(&done),
        &[
            "Candidate 3 won by its checks and evidence",
            "Candidate 1 did not finish",
            "Candidate 2 fails the new tests of candidate 3",
            "Candidate 4 has no new test that fails without its change",
        ],
    );
    assert_has(&task.drover("show", &[]).await.ok(), &["won, +4 -0, passes the tests of 2", "failed at verify"]);
    assert_has(&candidates[3].prompts("implement")[0], &["Plan 1: write work.txt."]);
    assert_eq!((done.cost_usd, done.verification()), (Some(7.0), Verification::Passed));
    assert_eq!(done.evidence.unwrap().new_tests(), NewTests::FailWithoutChange);
    assert_has(&task.drover("diff", &[]).await.ok(), &["+candidate 3"]);
    assert_eq!(world.origin.task_branches(), [done.branch.as_str()]);
    assert_has(&world.origin.git(&["log", "-1", &done.branch]), &[&format!("Drover-Task: {}", task.id)]);
    assert_eq!(world.cli.run(&["list", "--json"]).await.ok().lines().count(), 1);
    assert_eq!(checked_out(&world, &candidates[1], "loser", &[]).await, "candidate 2\na\n");
    assert_eq!(checked_out(&world, &task, "winner", &[]).await, "candidate 3\na\nb\n");
    candidates[0].drover("restart", &[]).await.refused(&[&format!("candidate 1 of task {}", task.id)]);
}

#[tokio::test]
async fn a_judge_chooses_between_level_candidates_and_a_person_may_pick_another() {
    let world = racing_world("").await;
    let other = Agent::new(&world.scratch, "other");
    other.on("implement", "echo the other agent >work.txt");
    let listed = format!("candidates = [{{ model = 'small' }}, {{ agent.command = {} }}]", other.command());
    world
        .configure(&format!("{CHECKED}race = 2\nphases = ['implement', 'verify', 'review', 'deliver']\n{listed}"))
        .await;
    let reads_both = "grep -o 'git diff [0-9a-f ]*' $AGENT/runs/$DROVER_TASK_ID.race-judge.1 | sh -e >$AGENT/seen";
    world.agent.on("race-judge", &format!("{reads_both} && {PREFERS_2}"));
    world.agent.on_try("review", 1, "review revise false 'Not yet'");
    let task = world.submit().await;

    assert_eq!(task.delivers("work.txt").await, "the other agent");

    let first = task.get().await;
    assert_has(&read(world.agent.folder.join("seen")), &["+candidate 1", "+the other agent"]);
    assert_has(&reasons(&first), &["Candidate 2 won by the judge's choice", "It is the tidiest.", "1 and 2 level"]);
    assert_eq!(first.race.as_ref().unwrap().candidates[0].agent, "sh small");
    assert_eq!(other.prompts(&task.id, "implement").len(), 1, "the winner's agent revises its own work");

    task.drover("pick", &["2"]).await.refused(&["already"]);
    task.drover("pick", &["3"]).await.refused(&["from 1 to 2"]);
    task.direct("pick", &["1"]).await;
    assert_eq!(task.delivers("work.txt").await, "candidate 1");
    assert!(task.route().await.ends_with("deliver verify review deliver"));
    assert_eq!(world.origin.show(&first.branch, "work.txt"), "the other agent");
}

#[tokio::test]
async fn a_judge_that_names_no_candidate_leaves_the_smallest_change() {
    let world = racing_world(QUICK).await;
    world.agent.on("implement", "seq $((3 - DROVER_CANDIDATE)) >work.txt");
    world.agent.on("race-judge", r#"artefact review/race-judge.json '{"winner": 7, "reason": "Lucky."}'"#);
    let task = world.submit_with(&["--race", "2"]).await;

    assert_eq!(task.delivers("work.txt").await, "1");

    assert_has(&task.prompts("race-judge")[1], &["must be one of candidates 1 and 2, not 7"]);
    assert_has(&reasons(&task.get().await), &["Candidate 2 won as the smallest", "The judge named no candidate"]);
}

#[tokio::test]
async fn when_all_fail_their_work_is_kept_and_a_reply_or_a_person_gets_the_task_on() {
    let world = racing_world(&format!("{QUICK}race = 2\nlimits.revisions = 0")).await;
    world.agent.on_try("implement", 1, &format!("{WRITES_ITS_NUMBER}; echo yes >broken"));
    world.agent.on_try("implement", 2, "rm broken");
    let (replied, taken) = (world.submit().await, world.submit().await);

    assert_has(&replied.blocks("RACE_FAILED").await, &["Candidate 1 (task", "Candidate 2 (task", "drover pick"]);
    replied.direct("reply", &["Remove that file"]).await;
    assert_eq!(replied.delivers("work.txt").await, "candidate 2");
    assert_has(&candidates(&world, &replied).await[0].prompts("implement")[1], &["Remove that file"]);
    assert_eq!(replied.route().await, "race-judge deliver");

    taken.blocks("RACE_FAILED").await;
    taken.drover("takeover", &["mine"]).await.ok();
    std::fs::remove_file(world.scratch.path("mine/broken")).unwrap();
    let mine = Repo::at(&world.scratch, &world.scratch.path("mine"));
    mine.commit(&[("more.txt", "By hand\n")]);
    mine.git(&["config", "user.name", "Ann"]);
    mine.git(&["config", "user.email", "ann@example.invalid"]);
    write(mine.path.join("more.txt"), "<<<<<<< ours\na\n=======\nb\n>>>>>>> theirs\n");
    taken.drover("handback", &["mine"]).await.refused(&["conflict markers"]);
    assert_eq!(checked_out(&world, &taken, "kept", &[]).await, "candidate 1\n");
    write(mine.path.join("more.txt"), "By hand, again\n");
    taken.direct("handback", &["mine"]).await;
    assert_eq!(taken.delivers("work.txt").await, "candidate 1");
}

#[tokio::test]
async fn directives_reach_every_candidate_and_none_loses_its_work() {
    let mut world = racing_world(&format!("{QUICK}race = 2")).await;
    world.add_worker("second", &[]).await;
    world.agent.on("implement", "echo task $DROVER_TASK_ID try $TRY >>work.txt; gate $DROVER_TASK_ID.$TRY");
    let task = world.submit().await;
    let reach = async |candidates: &[TaskHandle], nth: usize| {
        for candidate in candidates {
            world.agent.reaches(&format!("{}.{nth}", candidate.id)).await;
        }
    };
    let first = candidates(&world, &task).await;
    reach(&first, 1).await;

    task.direct("pause", &[]).await;
    task.until("has stopped", |task| phases_in(task, PhaseState::Running).is_empty()).await;
    task.direct("resume", &[]).await;
    reach(&first, 2).await;
    task.drover("pick", &["1"]).await.refused(&["is at work"]);
    task.direct("reply", &["Hurry", "--now"]).await;
    reach(&first, 3).await;
    assert_has(&first[1].prompts("implement")[2], &["Hurry"]);

    task.direct("replan", &[]).await;
    let second = candidates(&world, &task).await;
    reach(&second, 1).await;
    assert_eq!(first[1].outcomes("implement").await, [Outcome::Stopped, Outcome::Stopped, Outcome::Revoked]);
    assert_eq!(checked_out(&world, &first[1], "loser", &[]).await, "task 3 try 1\ntask 3 try 2\ntask 3 try 3\n");
    assert_has(&checked_out(&world, &task, "earlier", &["--round", "1"]).await, &["task 2 try 3"]);

    task.direct("cancel", &[]).await;
    assert_eq!(second[0].get().await.state(), TaskState::Cancelled);
    world.agent.on("implement", WRITES_ITS_NUMBER);
    task.direct("restart", &[]).await;
    assert_eq!(task.delivers("work.txt").await, "candidate 2");
}

#[tokio::test]
async fn candidates_share_the_tasks_budget() {
    let settings = |usd: f64| format!("{CHECKED}{QUICK}agent.output = 'claude'\nlimits.task_usd = {usd}");
    let world = racing_world("").await;
    world.configure(&settings(0.5)).await;
    let submit = async |size: &str| world.cli.run(&["submit", "--project", "demo", "Work", "--race", size]).await;
    submit("2").await.refused(&["A race of 2 needs at least $0.75", "limits.task_usd"]);
    assert_has(&submit("9").await.exits(2).text(), &["1..=8"]);

    world.configure(&settings(3.0)).await;
    world.agent.on_try("implement", 1, "echo yes >broken; result 1");
    world.agent.on_try("implement", 2, &format!("rm broken; {WRITES_ITS_NUMBER}; result 4"));
    let task = world.submit_with(&["--race", "2"]).await;
    assert_has(&task.blocks("BUDGET_SPENT").await, &["$1.00 of $1.00 (its share of `limits.task_usd`)"]);
    assert_eq!(task.get().await.cost_usd, Some(2.0));

    world.configure(&settings(10.0)).await;
    task.direct("retry", &[]).await;
    assert_eq!(task.delivers("work.txt").await, "candidate 1");
    assert_eq!((task.get().await.cost_usd, task.route().await), (Some(10.0), "deliver".into()));
    assert_has(&reasons(&task.get().await), &["The judge named no candidate: Stopped at the budget"]);
}

#[tokio::test]
async fn a_candidate_whose_agent_no_worker_has_says_so_and_another_can_be_picked() {
    let world =
        racing_world(&format!("{QUICK}race = 2\ncandidates = [{{}}, {{ agent.command = ['no-such-agent'] }}]")).await;
    let task = world.submit().await;

    let stuck = task.until("cannot go on", |task| task.cannot_start).await;
    let filter = Some(TaskFilter { cannot_start: true, ..Default::default() });
    let listed = world.api.tasks().list_tasks(ListTasksRequest { filter, ..Default::default() }).await.unwrap();
    assert_eq!(listed.into_inner().tasks[0].id, task.id);
    assert_has(&stuck.reason.unwrap().message, &["no-such-agent"]);
    task.direct("pick", &["1"]).await;

    assert_eq!(task.delivers("work.txt").await, "candidate 1");
    assert_eq!(candidates(&world, &task).await[1].outcomes("implement").await, [Outcome::Unfit]);
}

#[tokio::test]
async fn spent_revisions_get_one_fresh_try_with_another_agent() {
    let world = racing_world("").await;
    let other = Agent::new(&world.scratch, "other");
    other.on("implement", "test ! -e work.txt && echo afresh | tee work.txt >broken");
    other.on_try("implement", 2, "echo again >>work.txt");
    world.configure(&format!("{CHECKED}limits.revisions = 1\nfresh_try.agent.command = {}", other.command())).await;
    world.agent.on("implement", "echo first $TRY | tee work.txt >broken");
    let task = world.submit().await;

    task.blocks("CHECKS_FAILED").await;

    assert_eq!(task.route().await, format!("refine plan{}", " implement verify".repeat(4)));
    assert_has(&other.prompts(&task.id, "implement")[0], &["Plan 1: write work.txt."]);
    assert_eq!(checked_out(&world, &task, "earlier", &["--round", "1"]).await, "first 2\n");
    assert_eq!(checked_out(&world, &task, "later", &[]).await, "afresh\nagain\n");
}

#[tokio::test]
async fn what_a_stopped_candidate_spent_counts_and_its_work_lasts_as_long_as_the_tasks() {
    let mut world = racing_world("phases = ['implement', 'verify', 'review']\nagent.output = 'claude'").await;
    world.add_worker("second", &[]).await;
    world.agent.on("implement", &format!("{WRITES_ITS_NUMBER}; result 2; test $DROVER_CANDIDATE = 1 || gate slow"));
    world.agent.on("review", "gate reviewing");
    world.cli.run(&["campaign", "start", "one", "Do the work", "--project", "demo", "--race", "2"]).await.ok();
    let (task, stopped) = (world.task("1"), world.task("3"));
    world.agent.reaches("slow").await;
    let first_state = |task: &Task| task.race.as_ref().unwrap().candidates[0].state();
    task.until("has a finished candidate", |task| first_state(task) == CandidateState::Finished).await;

    task.direct("pick", &["1"]).await;

    world.agent.reaches("reviewing").await;
    assert_eq!(world.database.sql("SELECT allowance_usd FROM jobs WHERE phase = 'review'").await, ["16"]);
    assert_eq!(world.cli.run(&["campaign", "list", "--json"]).await.json()["costUsd"], 4.0);

    // A task that ends after the candidates shows when retention has looked at them.
    task.pause().await;
    world.configure(IMPLEMENT_ONLY).await;
    world.agent.on("implement", "usual");
    let later = world.submit().await.completes().await.id;
    world.server.env = variables(&[("DROVER_KEEP_CHECKPOINTS", "100ms"), ("DROVER_KEEP_LOGS", "100ms")]);
    world.server.restart().await;
    let holders = "SELECT task_id FROM upload_parts UNION SELECT task_id FROM log_chunks";
    eventually("the later task expires", async || !world.database.sql(holders).await.contains(&later)).await;
    assert_eq!(checked_out(&world, &stopped, "stopped", &[]).await, "candidate 2\n");
    assert_has(&world.task("2").log().await, &["Completed checks"]);

    task.direct("cancel", &[]).await;
    eventually("the race expires", async || world.database.sql(holders).await.is_empty()).await;
    task.drover("checkout", &["none"]).await.refused(&["retention"]);
    task.drover("pick", &["2"]).await.refused(&["cannot pick"]);
}
