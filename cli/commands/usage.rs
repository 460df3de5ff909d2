//! `usage`: tokens and cost, added up.

use anyhow::Result;
use drover::{convert, v1::GetUsageRequest};
use jiff::{Timestamp, civil::Date, tz::TimeZone};

use super::Globals;
use crate::{
    api::call,
    output::{self, Table, format},
};

#[derive(clap::Args)]
pub struct Usage {
    /// Only this project's jobs
    #[arg(long, value_name = "NAME")]
    project: Option<String>,
    /// A date in UTC such as 2026-04-01, or a time back such as 7d [default: the start of this month]
    #[arg(long, value_name = "DATE|TIME", value_parser = start_time)]
    since: Option<Timestamp>,
    /// What each row stands for
    #[arg(long, default_value = "project", value_parser = ["project", "day", "phase", "agent", "task"])]
    by: String,
}

pub(super) fn start_time(text: &str) -> Result<Timestamp, &'static str> {
    let date = || Some(TimeZone::UTC.to_zoned_datetime(text.parse::<Date>().ok()?.at(0, 0, 0, 0)).ok()?.timestamp());
    let back = || Timestamp::now().checked_sub(humantime::parse_duration(text).ok()?).ok();
    text.parse().ok().or_else(date).or_else(back).ok_or("write a date like 2026-04-01, or a time back like 7d")
}

impl Usage {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let api = globals.target.connect().await?;
        let group = self.by.to_uppercase();
        let start_time = self.since.map(convert::timestamp);
        let request = GetUsageRequest { project: self.project.unwrap_or_default(), start_time, group_by: self.by };
        let report = call!(api.tasks.get_usage(request)).await?;
        if globals.json {
            return output::json(&report);
        }
        let rows = report.rows.into_iter().map(|row| {
            let usage = row.usage.unwrap_or_default();
            let (input, output) = (format::tokens(usage.input_tokens), format::tokens(usage.output_tokens));
            [row.group, row.job_count.to_string(), input, output, format::cost(usage.cost_usd, row.jobs_without_cost)]
        });
        Table::new([&group, "JOBS", "TOKENS IN", "TOKENS OUT", "COST"], rows)
            .print_or("No agent job ended in this period.")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_start_is_a_date_an_instant_or_a_time_back() {
        assert_eq!(start_time("2026-04-01").unwrap().to_string(), "2026-04-01T00:00:00Z");
        assert_eq!(start_time("2026-04-01T12:00:00+02:00").unwrap().to_string(), "2026-04-01T10:00:00Z");
        assert!(start_time("7d").unwrap() < start_time("1h").unwrap());
        assert!(start_time("01/02/2026").is_err());
    }
}
