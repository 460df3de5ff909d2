//! Spend, and the caps on it. A cap stops agents, never checks or a push, so work that is paid for still lands.

use super::{Code, Step};

const WARN_AT: f64 = 0.8;

struct Cap {
    setting: &'static str,
    code: Code,
    /// Says what is counted, and tells this period from the next.
    scope: String,
    limit: f64,
    spent: f64,
}

impl Step<'_> {
    fn caps(&self, unrecorded_usd: f64) -> Vec<Cap> {
        let (limits, project, now) = (&self.facts.settings.limits, self.facts.project, self.facts.now);
        let spent = self.task.spend.cost_usd.unwrap_or_default();
        let task = Cap {
            setting: "task_usd",
            code: Code::BudgetSpent,
            scope: "The task".into(),
            limit: limits.task_usd,
            spent,
        };
        let periods = [
            ("day_usd", limits.day_usd, project.day_usd, "On %Y-%m-%d (UTC) the project"),
            ("month_usd", limits.month_usd, project.month_usd, "In %Y-%m (UTC) the project"),
        ];
        let periods = periods.into_iter().filter_map(|(setting, limit, spent, scope)| {
            let (limit, scope) = (limit?, now.strftime(scope).to_string());
            Some(Cap { setting, code: Code::ProjectBudgetSpent, scope, limit, spent: spent + unrecorded_usd })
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
            if self.task.spend.warned.insert(format!("{} {}", cap.scope, cap.limit)) {
                let message = format!("Past {:.0}% of the budget. {}", WARN_AT * 100.0, cap.describe());
                self.record("budget_warning", message).with("cap", cap.setting);
            }
        }
    }
}

impl Cap {
    fn describe(&self) -> String {
        format!("{} has spent ${:.2} of ${:.2} (`limits.{}`)", self.scope, self.spent, self.limit, self.setting)
    }
}
