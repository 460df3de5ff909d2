//! A simulated forge and outbox.

use std::collections::{BTreeSet, VecDeque};

use super::world::World;
use crate::server::pipeline::{
    news::{CiNews, News, PullNews, ReviewNews},
    *,
};

#[derive(Clone, Copy, Debug)]
pub enum ForgeAct {
    /// The outbox makes all its calls.
    Deliver,
    /// The outbox gives up on its next call.
    GiveUp,
    Look {
        ci: usize,
        conflict: bool,
        review: bool,
    },
    EndEarlierPull,
    /// A person merges, if the task waits for that.
    Merge,
}

/// Each round's pull request has the round's number.
#[derive(Default)]
pub struct Forge {
    outbox: VecDeque<(i32, ForgeCall)>,
    green: BTreeSet<String>,
}

impl Forge {
    pub fn queue(&mut self, task: &Task, round: i32, call: ForgeCall) {
        if let ForgeCall::Merge { commit, .. } = &call {
            assert_eq!((commit, task.pending_replies()), (&task.work.delivered_commit, 0));
            assert!(
                self.green.contains(commit) || task.verification() == Verification::Passed,
                "merging unchecked code"
            );
        }
        self.outbox.push_back((round, call));
    }
}

impl World {
    pub fn act_on_forge(&mut self, act: ForgeAct) {
        let number = self.task.round;
        match act {
            ForgeAct::Deliver => {
                while let Some((round, call)) = self.forge.outbox.pop_front() {
                    if let ForgeCall::MarkReady { number } = call {
                        self.apply(Input::Forge(News::MadeReady { number }));
                    }
                    if let ForgeCall::Publish { branch, commit, .. } = call {
                        let pull = Pull { number: round, branch, url: format!("https://forge/o/r/pull/{round}") };
                        self.apply(Input::Forge(News::Published { round, commit, pull }));
                    }
                }
                assert!(
                    self.task.pull.as_ref().is_none_or(|pull| pull.number == number),
                    "an earlier round's pull request"
                );
            }
            ForgeAct::GiveUp => {
                if let Some((round, call)) = self.forge.outbox.pop_front() {
                    self.apply(Input::Forge(News::CallFailed { round, call, why: "down".into() }));
                }
            }
            ForgeAct::Look { ci, conflict, review } => self.look(ci, conflict, review),
            ForgeAct::EndEarlierPull => {
                assert!(!self.apply(Input::Forge(News::PullEnded { number: number - 1, was_merged: false })));
            }
            ForgeAct::Merge if self.task.status == Status::Waiting(Wait::Merge) => {
                self.apply(Input::Forge(News::PullEnded { number, was_merged: true }));
            }
            ForgeAct::Merge => {}
        }
    }

    fn look(&mut self, ci: usize, conflict: bool, review: bool) {
        let commit = self.task.work.watch.commit.clone();
        let ci = [CiNews::NoChecks, CiNews::Pending, CiNews::Passed, CiNews::Failed("log".into()), CiNews::Skipped][ci]
            .clone();
        if ci == CiNews::Passed {
            self.forge.green.insert(commit.clone());
        }
        let review = review.then(|| ReviewNews { id: self.serial, text: "Change it".into(), ..ReviewNews::default() });
        let news = Input::Forge(News::Pull(PullNews {
            number: self.task.round,
            head_commit: commit.clone(),
            base_commit: "base".into(),
            commit,
            ci,
            has_conflict: Some(conflict),
            reviews: review.into_iter().collect(),
            is_objected_to: false,
            is_approved: false,
        }));
        self.apply(news.clone());
        let once = self.task.clone();
        self.apply(news);
        assert_eq!(
            (&self.task.counts, &self.task.replies),
            (&once.counts, &once.replies),
            "the same news counted twice"
        );
    }
}
