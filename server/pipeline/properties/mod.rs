//! Drives the pipeline with random directives, results and expiries, and checks the promises in the README.

mod forge;
mod neighbours;
mod race;
mod world;

use drover::{
    directive::Verb,
    v1::{self, Outcome, TaskState},
};
use forge::ForgeAct;
use neighbours::{EARLIER, EARLIER_ISSUE, OVERLAPPING};
use proptest::{
    prelude::*,
    test_runner::{Config, RngSeed},
};
use race::{CANDIDATE_ACTS, CLAIM, EXPIRE, SUCCEED};
use strum::VariantArray;
use world::{Act, Work, World};

use crate::server::model::{Dependency, Status};

const PIPELINES: [&str; 10] = [
    "",
    "approve_plan = true\nagent.fallback.kind = 'codex'",
    "phases = ['implement', 'verify', 'deliver']",
    "phases = ['implement', 'verify', 'deliver']\nforge = { auto_merge = true }",
    "phases = ['implement', 'deliver']\nforge = { auto_merge = true }",
    "phases = ['implement', 'verify', 'review', 'deliver']\nforge = { auto_merge = true }",
    "forge = { reviewers = ['bob'], max_open_pulls = 2 }",
    "phases = ['refine', 'plan']",
    "approve_plan = true\nphases = ['plan', 'implement', 'review', 'deliver']",
    "approve_plan = true
     phases = ['survey', 'implement', 'docs', 'lint', 'verify', 'audit', 'deliver']
     phase.survey.prompt = 'Look'
     phase.docs = { prompt = 'Write', edits = true }
     phase.lint.commands = ['lint']
     phase.audit.prompt = 'Audit'",
];

const RACES: [&str; 5] = [
    "race = 3",
    "race = 2\nphases = ['implement', 'verify', 'deliver']\nforge = { auto_merge = true }",
    "race = 3\nphases = ['implement', 'review', 'verify', 'deliver']\nfresh_try.model = 'other'",
    "race = 2\nphases = ['plan', 'implement']\ncandidates = [{ model = 'a' }, { model = 'b' }]",
    "fresh_try.model = 'other'",
];

const DEPENDENCIES: [Dependency; 2] = [Dependency::Task(EARLIER), Dependency::Issue(EARLIER_ISSUE)];

/// Generates the acts that happen without a person.
fn machine_act() -> impl Strategy<Value = Act> {
    use Outcome::{Failed, Limited, Refused, Stopped, Transient, Unfit};
    let outcome = prop::sample::select(&[Failed, Transient, Limited, Unfit, Refused, Stopped][..]);
    let refusal = prop::sample::select(
        &[
            v1::Refusal::BranchMoved,
            v1::Refusal::PushRejected,
            v1::Refusal::DeliveryUnusable,
            v1::Refusal::MergeConflict,
        ][..],
    );
    let work = prop::sample::select(&[Work::RaisesObjection, Work::Nothing, Work::WrongCommit, Work::Protected][..]);
    let forge_act = prop_oneof![
        8 => (0..5usize, any::<bool>(), any::<bool>()).prop_map(|(ci, conflict, review)| ForgeAct::Refresh { ci, conflict, review }),
        2 => Just(ForgeAct::MoveBase),
        4 => (1..3u32).prop_map(ForgeAct::MoveQueue),
        1 => Just(ForgeAct::GiveUp),
        1 => Just(ForgeAct::EndOtherPulls),
    ];
    use TaskState::{Blocked, Cancelled, Complete, Paused, Running};
    let neighbour = prop::sample::select(&[EARLIER, OVERLAPPING][..]);
    let state = prop::sample::select(&[Running, Running, Blocked, Paused, Complete, Cancelled][..]);
    prop_oneof![
        4 => (neighbour, state).prop_map(|(id, state)| Act::Neighbour(id, state)),
        3 => Just(Act::CheckDependencies),
        1 => any::<bool>().prop_map(Act::Cycle),
        1 => Just(Act::CloseEarlierIssue),
        1 => (0..4u32).prop_map(Act::OpenPulls),
        14 => Just(Act::Claim),
        9 => Just(Act::Succeed(Work::Good)),
        3 => work.prop_map(Act::Succeed),
        2 => (outcome, refusal).prop_map(|(outcome, refusal)| Act::End(outcome, refusal)),
        4 => Just(Act::Forge(ForgeAct::Deliver)),
        3 => forge_act.prop_map(Act::Forge),
        1 => Just(Act::Checkpoint),
        1 => Just(Act::Expire),
        2 => any::<usize>().prop_map(Act::EndedJobReports),
    ]
}

fn any_act() -> impl Strategy<Value = Act> {
    let directive =
        (prop::sample::select(Verb::VARIANTS), any::<bool>()).prop_map(|(verb, now)| Act::Direct(verb, now));
    let hand_back = prop::bool::weighted(0.8).prop_map(Act::HandBack);
    prop_oneof![21 => machine_act(), 3 => directive, 3 => Just(Act::Unstick), 1 => hand_back]
}

const GREEN: Act = Act::Forge(ForgeAct::Refresh { ci: 2, conflict: false, review: false });

fn queue_act() -> impl Strategy<Value = Act> {
    let [deliver, move_base] = [ForgeAct::Deliver, ForgeAct::MoveBase].map(|act| Just(Act::Forge(act)));
    prop_oneof![5 => Just(Act::Claim), 5 => Just(Act::Succeed(Work::Good)), 3 => deliver, 3 => Just(GREEN), 1 => move_base, 4 => any_act()]
}

fn config(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Config::default() }
}

fn race_act() -> impl Strategy<Value = Act> {
    let act = prop_oneof![5 => Just(CLAIM), 4 => Just(SUCCEED), 3 => 0..CANDIDATE_ACTS.len()];
    prop_oneof![
        20 => (0..3usize, act).prop_map(|(which, act)| Act::Candidate(which, act)),
        3 => Just(Act::RaceNews),
        1 => Just(Act::Direct(Verb::Pick, false)),
        12 => any_act(),
    ]
}

/// Takes away every obstacle and lets every job succeed. Returns the state that the task comes to.
fn finish(mut world: World) -> TaskState {
    world.lift_budget();
    [Act::Cycle(false), Act::OpenPulls(0)].into_iter().for_each(|act| world.act(act));
    [EARLIER, OVERLAPPING].into_iter().for_each(|id| world.act(Act::Neighbour(id, TaskState::Complete)));
    for _ in 0..100 {
        if world.task.status != Status::Complete {
            let acts = [Act::Unstick, Act::CheckDependencies, Act::Claim, Act::Succeed(Work::Good)];
            acts.into_iter().for_each(|act| world.act(act));
            world.act_on_race([CLAIM, SUCCEED]);
            [ForgeAct::Deliver, ForgeAct::Merge].into_iter().for_each(|act| world.act(Act::Forge(act)));
        }
    }
    world.task.state()
}

proptest! {
    #![proptest_config(config(300))]

    /// `World::act` checks promises 2 and 3 of the README after every step.
    #[test]
    fn every_history_keeps_the_promises_and_can_still_complete(
        pipeline in prop::sample::select(&PIPELINES[..]),
        with_plan: bool,
        after in prop::option::weighted(0.4, prop::sample::select(&DEPENDENCIES[..])),
        acts in prop::collection::vec(any_act(), 0..120),
    ) {
        let mut world = World::new(pipeline, with_plan, after);
        acts.into_iter().for_each(|act| world.act(act));
        prop_assert_eq!(finish(world), TaskState::Complete, "a dead end");
    }

    /// Random histories seldom get this far, so these begin in the merge queue.
    #[test]
    fn the_merge_queue_keeps_the_promises(acts in prop::collection::vec(queue_act(), 0..60)) {
        let mut world = World::new(PIPELINES[5], false, None);
        world.act(Act::Neighbour(OVERLAPPING, TaskState::Complete));
        for _ in 0..6 {
            let deliver = Act::Forge(ForgeAct::Deliver);
            [Act::Claim, Act::Succeed(Work::Good), deliver, GREEN].into_iter().for_each(|act| world.act(act));
        }
        prop_assert!(world.task.queue_entry().is_some());
        for act in acts {
            world.act(act);
            world.act(Act::Forge(ForgeAct::MoveQueue(1)));
        }
    }

    #[test]
    fn no_loop_runs_for_ever_without_a_person(
        pipeline in prop::sample::select(&PIPELINES[..]),
        with_plan: bool,
        cycle in prop::collection::vec(machine_act(), 1..6),
    ) {
        let mut world = World::new(pipeline, with_plan, None);
        // A wait for another task spends no job, and may rightly last.
        world.act(Act::Neighbour(OVERLAPPING, TaskState::Complete));
        for _ in 0..2 * world::JOB_CAP {
            cycle.iter().for_each(|act| world.act(*act));
            [Act::Expire, Act::Forge(ForgeAct::Deliver), Act::Claim].into_iter().for_each(|act| world.act(act));
        }
        prop_assert!(world.task.jobs <= world::JOB_CAP);
        prop_assert!(!matches!(world.task.state(), TaskState::Queued | TaskState::Running));
    }
}

proptest! {
    #![proptest_config(config(150))]

    /// `World::commit_race` also checks what must hold between a task and its candidates.
    #[test]
    fn every_race_keeps_the_promises_and_can_still_complete(
        pipeline in prop::sample::select(&RACES[..]),
        acts in prop::collection::vec(race_act(), 0..150),
    ) {
        let mut world = World::new(pipeline, true, None);
        world.act(Act::Neighbour(OVERLAPPING, TaskState::Complete));
        acts.into_iter().for_each(|act| world.act(act));
        prop_assert_eq!(finish(world), TaskState::Complete, "a dead end");
    }
}

proptest! {
    #![proptest_config(config(40))]

    #[test]
    fn no_race_runs_for_ever_without_a_person(
        pipeline in prop::sample::select(&RACES[..]),
        ending in 1..CANDIDATE_ACTS.len(),
        own in machine_act(),
    ) {
        let mut world = World::new(pipeline, true, None);
        world.act(Act::Neighbour(OVERLAPPING, TaskState::Complete));
        for _ in 0..3 * world::JOB_CAP {
            if matches!(world.task.state(), TaskState::Queued | TaskState::Running) {
                [Act::Claim, own, Act::Expire, Act::Forge(ForgeAct::Deliver)].into_iter().for_each(|act| world.act(act));
                [[CLAIM, ending], [EXPIRE, EXPIRE]].into_iter().for_each(|acts| world.act_on_race(acts));
            }
        }
        prop_assert!(world.candidates.len() <= 3);
        prop_assert!(!matches!(world.task.state(), TaskState::Queued | TaskState::Running));
    }
}
