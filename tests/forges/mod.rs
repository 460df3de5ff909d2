//! One suite of stories, told on every forge.

mod bad_input;
mod dependencies;
mod descriptions;
mod faults;
mod github;
mod intake;
mod rounds;
mod watching;
mod whole;

/// `stories!(MODULE, FORGE)` makes a test of each story.
macro_rules! stories {
    ($module:ident, $forge:ty) => {
        stories!($module, $forge:
            whole::from_label_to_merge_by_polling,
            whole::from_label_to_merge_by_webhook,
            intake::only_a_writers_own_words_steer,
            intake::an_outsiders_edit_reaches_no_prompt,
            intake::an_edit_just_before_a_start_is_in_the_task,
            intake::an_issue_is_submitted_by_its_address,
            intake::one_labelling_starts_one_task,
            dependencies::an_issue_waits_for_those_it_depends_on,
            dependencies::a_cycle_that_slipped_through_blocks_until_any_of_its_tasks_proceeds,
            dependencies::a_task_that_waits_for_a_rival_counts_towards_the_cap_on_pull_requests,
            watching::each_thread_of_a_review_is_answered,
            watching::only_the_delivered_commits_checks_count,
            watching::what_came_while_the_server_was_down_is_handled_once,
            watching::spent_revisions_block_until_a_person_or_green_ci_frees_the_task,
            watching::a_conflict_alone_goes_back_to_implement,
            watching::auto_merge_takes_only_the_checked_commit,
            watching::weakened_tests_are_named_first_and_merged_only_with_approval,
            watching::the_cap_on_open_pull_requests_holds_tasks_back,
            rounds::a_new_round_supersedes_only_an_open_pull_request,
            rounds::a_merge_or_a_close_ends_a_revision,
            descriptions::attachments_reach_the_agent_or_are_named,
            descriptions::the_agent_describes_its_change_and_people_have_the_last_word,
            faults::a_lost_reply_makes_no_second_pull_request,
            faults::a_server_that_dies_makes_no_second_pull_request,
            faults::a_replan_closes_a_pull_request_whose_reply_was_lost,
            bad_input::bad_webhooks_are_refused,
            bad_input::a_deleted_issue_or_branch_loses_no_task,
            bad_input::a_project_keeps_its_repository_while_a_task_has_a_pull_request_there,
            bad_input::a_missing_label_or_permission_is_named,
            bad_input::hostile_or_long_text_is_posted_harmless
        );
    };
    ($module:ident, $forge:ty: $($file:ident::$story:ident),+) => {
        mod $module {
            $(
                #[tokio::test]
                async fn $story() {
                    super::$file::$story::<$forge>().await;
                }
            )+
        }
    };
}

stories!(on_gitea, crate::harness::forge::Gitea);
stories!(on_github, crate::harness::forge::GitHub);
