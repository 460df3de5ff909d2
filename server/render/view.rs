//! A task as the API shows it.

use drover::{
    artefact::{Evidence, NewTests, OldTests, TestCounts},
    convert, v1,
};

use super::advice::advice;
use crate::server::model::{
    CandidateState, Ci, CommitId, Dependency, Issue, Race, RaceCandidate, Task, UnreadableTask, Verification,
};

/// A reason whose remedy is the same for every client.
pub fn plain_reason(code: &str, message: String) -> v1::Reason {
    v1::Reason { code: code.into(), summary: message.clone(), message, advice: String::new() }
}

/// Shows the task in the state that it was last stored in.
pub fn unreadable(task: &UnreadableTask) -> v1::Task {
    let view = v1::Task {
        id: task.id.to_string(),
        project: task.project.clone(),
        title: task.title.clone(),
        state: task.state.into(),
        reason: Some(plain_reason("UNREADABLE", task.to_string())),
        update_time: Some(convert::timestamp(task.change_time)),
        end_time: task.end_time.map(convert::timestamp),
        ..v1::Task::default()
    };
    v1::Task { needs_person: view.needs_person(), ..view }
}

/// Converts a task for the API. The body is left out, and so is all that depends on the fleet or the project.
pub fn task(task: &Task) -> v1::Task {
    let (work, pull) = (&task.work, task.pull.as_ref());
    let phases = task.phases.iter().enumerate();
    let view = v1::Task {
        id: task.id.to_string(),
        project: task.project.clone(),
        title: task.title.clone(),
        state: task.state().into(),
        reason: task.reason().map(|reason| v1::Reason {
            code: reason.code.to_string(),
            message: reason.message,
            summary: reason.summary,
            advice: if task.candidacy.is_some() { String::new() } else { advice(reason.code, task.id) },
        }),
        allowed_directives: task.allowed_directives(),
        bulk_directives: task.bulk_directives(),
        current_phase: task.phase().name.clone(),
        phases: phases
            .map(|(at, phase)| v1::Phase { name: phase.name.clone(), state: task.phase_state(at).into() })
            .collect(),
        round: task.round,
        replan_attempt: task.replan_attempt,
        branch: work.branch.clone(),
        pr_number: pull.map_or(0, |pull| pull.number.0),
        pr_branch: pull.map(|pull| pull.branch.clone()).unwrap_or_default(),
        pr_url: pull.map(|pull| pull.url.clone()).unwrap_or_default(),
        worker: task.worker.clone(),
        cost_usd: task.spend.cost_usd,
        jobs_without_cost: task.spend.jobs_without_cost,
        priority: task.priority,
        author: task.author.clone(),
        request_id: task.request_id.clone(),
        base: work.base.clone(),
        change: work.change.clone().map(|change| v1::Change {
            base_commit: change.base_commit.to_string(),
            commit: change.commit.to_string(),
            files_changed: change.files_changed,
            insertions: change.insertions,
            deletions: change.deletions,
            unplanned_files: change.unplanned_files,
            edited_tests: change.edited_tests,
            ignored_files: change.ignored_files,
            revision_start: CommitId::or_empty(work.revision_start.as_ref().map(|start| &start.commit)),
            protected_file_count: change.protected.as_ref().map_or(0, |protected| protected.count),
            protected_files: change.protected.map(|protected| protected.files).unwrap_or_default(),
        }),
        delivered_commit: CommitId::or_empty(work.delivered_commit.as_ref()),
        verification: verification(task.verification()).into(),
        open_questions: task.open_questions.clone(),
        approval_digest: task.approval_digest().into(),
        artefacts: task.artefacts.iter().cloned().collect(),
        pending_replies: task.pending_replies().cast_signed(),
        create_time: Some(convert::timestamp(task.create_time)),
        update_time: Some(convert::timestamp(task.update_time)),
        end_time: task.end_time.map(convert::timestamp),
        last_event: task.last_event,
        issue_number: task.issue.as_ref().map_or(0, |issue| issue.key.0),
        issue_key: task.issue.as_ref().map(Issue::name).unwrap_or_default(),
        merge_queue_place: task.queue_entry().map_or(0, |entry| entry.place.cast_signed()),
        issue_url: task.issue.as_ref().map(|issue| issue.url.clone()).unwrap_or_default(),
        ci: ci(task).into(),
        after: task_ids(&task.after),
        after_issues: task.after.iter().filter_map(|dependency| Some(dependency.issue()?.0)).collect(),
        waits_for: task_ids(&task.awaits()),
        builds_on: work.builds_on.iter().map(|delivery| delivery.task.to_string()).collect(),
        missing_attachments: task.describe_missing_attachments(),
        campaign: task.campaign.clone(),
        refused_hosts: work.refused_hosts.clone(),
        evidence: work.evidence.as_ref().map(evidence),
        decision_digest: task.decision_digest(),
        race: work.race.as_ref().map(race),
        race_task_id: task.candidacy.as_ref().map(|candidacy| candidacy.parent.to_string()).unwrap_or_default(),
        ..v1::Task::default()
    };
    v1::Task { needs_person: view.needs_person(), ..view }
}

fn race(race: &Race) -> v1::Race {
    let outcome = race.outcome.as_ref();
    v1::Race {
        candidates: race.candidates.iter().map(candidate).collect(),
        winner: outcome.and_then(|outcome| outcome.winner).unwrap_or_default().cast_signed(),
        reasons: outcome.map(|outcome| outcome.reasons.clone()).unwrap_or_default(),
    }
}

fn candidate(candidate: &RaceCandidate) -> v1::Candidate {
    let state = match candidate.state {
        CandidateState::Queued => v1::CandidateState::Queued,
        CandidateState::Running => v1::CandidateState::Running,
        CandidateState::Finished => v1::CandidateState::Finished,
        CandidateState::Failed => v1::CandidateState::Failed,
        CandidateState::Stopped => v1::CandidateState::Stopped,
    };
    let numbers = |numbers: &[u32]| numbers.iter().copied().map(u32::cast_signed).collect();
    v1::Candidate {
        number: candidate.number.cast_signed(),
        task_id: candidate.task.to_string(),
        agent: candidate.agent.clone(),
        state: state.into(),
        phase: candidate.phase.clone(),
        failure: candidate.failure.clone(),
        cost_usd: candidate.cost_usd,
        change: candidate.change.as_ref().map(|change| v1::Change {
            base_commit: change.base_commit.to_string(),
            commit: change.commit.to_string(),
            files_changed: change.files_changed,
            insertions: change.insertions,
            deletions: change.deletions,
            ..v1::Change::default()
        }),
        verification: verification(candidate.verification).into(),
        evidence: candidate.evidence.as_ref().map(evidence),
        passes_tests_of: numbers(&candidate.passes_tests_of),
        fails_tests_of: numbers(&candidate.fails_tests_of),
        has_work: candidate.checkpoint.is_some(),
    }
}

fn evidence(evidence: &Evidence) -> v1::Evidence {
    let count = |tests: u32| i32::try_from(tests).unwrap_or(i32::MAX);
    let counts = |TestCounts { passed, failed, skipped }| v1::TestCounts {
        passed: count(passed),
        failed: count(failed),
        skipped: count(skipped),
    };
    let new_tests = match evidence.new_tests {
        NewTests::FailWithoutChange => v1::NewTests::FailWithoutChange,
        NewTests::PassWithoutChange => v1::NewTests::PassWithoutChange,
        NewTests::None => v1::NewTests::None,
        NewTests::Unknown => v1::NewTests::Unknown,
    };
    let old_tests = match evidence.old_tests {
        OldTests::Untouched => v1::OldTests::Untouched,
        OldTests::PassWithChange => v1::OldTests::PassWithChange,
        OldTests::FailWithChange => v1::OldTests::FailWithChange,
        OldTests::Unknown => v1::OldTests::Unknown,
    };
    v1::Evidence {
        new_tests: new_tests.into(),
        old_tests: old_tests.into(),
        tests_before: evidence.tests_before.map(counts),
        tests_after: evidence.tests_after.map(counts),
        new_tests_fail_to_build: evidence.new_tests_fail_to_build,
        findings: evidence.findings(),
        concerns: evidence.concerns(),
    }
}

fn task_ids(dependencies: &[Dependency]) -> Vec<String> {
    dependencies.iter().filter_map(|dependency| Some(dependency.task()?.to_string())).collect()
}

fn verification(verification: Verification) -> v1::Verification {
    match verification {
        Verification::Pending => v1::Verification::Pending,
        Verification::Passed => v1::Verification::Passed,
        Verification::Failed => v1::Verification::Failed,
        Verification::Unverified => v1::Verification::Unverified,
    }
}

fn ci(task: &Task) -> v1::Ci {
    let Some(pull) = &task.pull else { return v1::Ci::Unspecified };
    match pull.published.ci {
        Ci::Pending => v1::Ci::Pending,
        Ci::Passed => v1::Ci::Passed,
        Ci::Failed => v1::Ci::Failed,
        Ci::Absent => v1::Ci::Absent,
    }
}
