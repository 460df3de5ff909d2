//! Reads a schedule's cron line.

use croner::Cron;
use drover::{text, v1};
use jiff::{Timestamp, tz::TimeZone};

/// Returns the schedule's first time after `now`. An error is a message for the user.
pub fn next_time(schedule: &v1::Schedule, now: Timestamp) -> Result<Timestamp, String> {
    let (line, zone) = (&schedule.cron, &schedule.timezone);
    let zone = TimeZone::get(zone)
        .map_err(|_| format!("unknown time zone '{zone:.80}'; use an IANA name such as Europe/Stockholm or UTC"))?;
    let cron: Cron = line.parse().map_err(|error: croner::errors::CronError| {
        format!(
            "'{line:.200}' is no cron line ({}); give minute, hour, day of month, month and day of week, like '0 6 * * MON'",
            text::cut(error.to_string().trim_end_matches('.'), 200)
        )
    })?;
    let whole_second = Timestamp::from_second(now.as_second()).unwrap_or(now);
    let next = cron.find_next_occurrence(&whole_second.to_zoned_datetime(zone), false);
    next.map(|next| next.timestamp()).map_err(|_| format!("'{line:.200}' names no time that is yet to come"))
}
