//! Spend, and the caps on it. A cap stops agents, never checks or a push, so work that is paid for still lands.

use super::{Code, Step};

const WARN_AT: f64 = 0.8;

struct Cap {
    setting: &'static str,
    code: Code,
    /// The day or month that is counted, or "" for the whole task.
    period: String,
    limit: f64,
    spent: f64,
}

impl Step<'_> {
    fn caps(&self, unrecorded_usd: f64) -> Vec<Cap> {
        let (limits, project, now) = (&self.facts.settings.limits, self.facts.project, self.facts.now);
        let spent = self.task.spend.cost_usd.unwrap_or_default();
        let task =
            Cap { setting: "task_usd", code: Code::BudgetSpent, period: String::new(), limit: limits.task_usd, spent };
        let periods = [
            ("day_usd", limits.day_usd, project.day_usd, "%Y-%m-%d"),
            ("month_usd", limits.month_usd, project.month_usd, "%Y-%m"),
        ];
        let periods = periods.into_iter().filter_map(|(setting, limit, spent, period)| {
            let (limit, period) = (limit?, now.strftime(period).to_string());
            Some(Cap { setting, code: Code::ProjectBudgetSpent, period, limit, spent: spent + unrecorded_usd })
        });
        [task].into_iter().chain(periods).collect()
    }

    fn tightest_cap(&self, unrecorded_usd: f64) -> Cap {
        let caps = self.caps(unrecorded_usd).into_iter();
        caps.min_by(|a, b| (a.limit - a.spent).total_cmp(&(b.limit - b.spent))).expect("a task always has its own cap")
    }

    pub(super) fn usd_left(&self) -> f64 {
        let cap = self.tightest_cap(0.0);
        cap.limit - cap.spent
    }

    /// `unrecorded_usd` is what this step has spent, which the project's facts do not hold yet.
    pub(super) fn block_on_budget(&mut self, unrecorded_usd: f64) {
        let cap = self.tightest_cap(unrecorded_usd);
        self.block(cap.code, &format!("Stopped at the budget. {}.", cap.describe()));
    }

    /// Counts one agent job.
    pub(super) fn add_spend(&mut self, cost_usd: Option<f64>) {
        let Some(cost) = cost_usd else {
            self.task.spend.jobs_without_cost += 1;
            return;
        };
        *self.task.spend.cost_usd.get_or_insert_default() += cost;
        for cap in self.caps(cost).into_iter().filter(|cap| cap.spent >= WARN_AT * cap.limit) {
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
        let (who, when) =
            if period.is_empty() { ("task", String::new()) } else { ("project", format!(" for {period}, UTC")) };
        format!("The {who} has spent ${spent:.2} of ${limit:.2} (`limits.{setting}`{when})")
    }
}
