//! Spend, and the caps on it. A cap stops agents, never checks or a push, so work that is paid for still lands.

use drover::v1;

use super::Transition;
use crate::server::model::{Code, Status, Wait};

const WARN_AT: f64 = 0.8;
/// Dollar amounts that differ by less than this count as equal.
const ROUNDING_USD: f64 = 1e-6;
const SHARE_OF: &str = "its share of ";

struct Cap {
    setting: &'static str,
    code: Code,
    /// The day or month that is counted, or "" for the whole task.
    period: String,
    /// The cap is a candidate's share of the setting.
    is_share: bool,
    limit: f64,
    spent: f64,
}

impl Transition<'_> {
    fn caps(&self, unrecorded_usd: f64) -> Vec<Cap> {
        let (limits, project, now) = (&self.context.settings.limits, self.context.spend, self.context.now);
        let spent = self.task.spend.cost_usd.unwrap_or_default();
        let (limit, is_share) = (self.usd_limit(), self.task.candidacy.is_some());
        let task = Cap { setting: "task_usd", code: Code::BudgetSpent, period: String::new(), is_share, limit, spent };
        let periods = [
            ("day_usd", limits.day_usd, project.day_usd, "%Y-%m-%d"),
            ("month_usd", limits.month_usd, project.month_usd, "%Y-%m"),
        ];
        let periods = periods.into_iter().filter_map(|(setting, limit, spent, period)| {
            let (limit, period) = (limit?, now.strftime(period).to_string());
            let spent = spent? + unrecorded_usd;
            Some(Cap { setting, code: Code::ProjectBudgetSpent, period, is_share: false, limit, spent })
        });
        [task].into_iter().chain(periods).collect()
    }

    pub(super) fn usd_limit(&self) -> f64 {
        let share = self.task.candidacy.as_ref().and_then(|candidacy| candidacy.share_usd);
        self.context.settings.limits.task_usd.min(share.unwrap_or(f64::INFINITY))
    }

    fn token_limit(&self) -> i64 {
        let share = self.task.candidacy.as_ref().map(|candidacy| candidacy.share_tokens);
        self.context.settings.limits.task_tokens.min(share.unwrap_or(i64::MAX))
    }

    pub(super) fn tokens_left(&self) -> i64 {
        self.token_limit() - self.task.spend.tokens_without_cost
    }

    fn tightest_cap(&self, unrecorded_usd: f64) -> Cap {
        let caps = self.caps(unrecorded_usd).into_iter();
        caps.min_by(|a, b| (a.limit - a.spent).total_cmp(&(b.limit - b.spent))).expect("a task always has its own cap")
    }

    pub(super) fn usd_left(&self) -> f64 {
        let cap = self.tightest_cap(0.0);
        cap.limit - cap.spent
    }

    /// Whether all that the next job may spend fits beside what running jobs have reserved. A job gets its whole
    /// allowance or waits, so that none is stopped for money that another then leaves unspent.
    pub(super) fn has_allowance(&self, reserved: f64) -> bool {
        let wanted = self.usd_left();
        let mut shared = self.caps(0.0).into_iter().filter(|cap| cap.code == Code::ProjectBudgetSpent);
        wanted <= 0.0 || shared.all(|cap| cap.spent + reserved + wanted <= cap.limit + ROUNDING_USD)
    }

    pub(super) fn wait_for_allowance(&mut self, reserved: f64) {
        let wanted = self.usd_left();
        self.task.status = Status::Waiting(Wait::Allowance);
        let message =
            format!("It waits for an allowance of ${wanted:.2}, since running jobs have reserved ${reserved:.2}");
        self.record("task_waiting", message).with("code", Code::AwaitingAllowance);
    }

    pub(super) fn has_spent_its_tokens(&self) -> bool {
        self.tokens_left() <= 0
    }

    pub(super) fn block_on_tokens(&mut self) {
        let (used, limit) = (self.task.spend.tokens_without_cost, self.token_limit());
        let share = if self.task.candidacy.is_some() { SHARE_OF } else { "" };
        let what =
            format!("Jobs that reported no cost have used {used} of {limit} tokens ({share}`limits.task_tokens`)");
        self.stop_at_budget(Code::BudgetSpent, &what);
    }

    /// `unrecorded_usd` is what this transition has spent, which `Context::spend` does not include yet.
    pub(super) fn block_on_budget(&mut self, unrecorded_usd: f64) {
        let cap = self.tightest_cap(unrecorded_usd);
        self.stop_at_budget(cap.code, &cap.describe());
    }

    fn stop_at_budget(&mut self, code: Code, what: &str) {
        let what = format!("Stopped at the budget. {what}.");
        if !self.skip_deciding_phase(&what) {
            self.block(code, &what);
        }
    }

    /// Adds one agent job's usage to the task's spend, and warns when a cap is near.
    pub(super) fn add_spend(&mut self, usage: v1::Usage) {
        let Some(cost) = usage.cost_usd else {
            self.task.spend.jobs_without_cost += 1;
            self.task.spend.tokens_without_cost += usage.input_tokens() + usage.output_tokens();
            return;
        };
        *self.task.spend.cost_usd.get_or_insert_default() += cost;
        self.warn_of_near_caps(cost);
    }

    pub(super) fn warn_of_near_caps(&mut self, unrecorded_usd: f64) {
        for cap in self.caps(unrecorded_usd).into_iter().filter(|cap| cap.spent >= WARN_AT * cap.limit) {
            if self.task.spend.warned.insert(format!("{}/{}/{}", cap.setting, cap.period, cap.limit)) {
                let message = format!("Past {:.0}% of the budget. {}", WARN_AT * 100.0, cap.describe());
                self.record("budget_warning", message).with("cap", cap.setting);
            }
        }
    }
}

impl Cap {
    fn describe(&self) -> String {
        let Self { setting, period, limit, spent, .. } = self;
        let (who, share, when) = match period.as_str() {
            "" if self.is_share => ("candidate", SHARE_OF, String::new()),
            "" => ("task", "", String::new()),
            _ => ("project", "", format!(" for {period}, UTC")),
        };
        format!("The {who} has spent ${spent:.2} of ${limit:.2} ({share}`limits.{setting}`{when})")
    }
}
