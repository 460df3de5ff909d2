//! `schedule`: recurring tasks.

use anyhow::Result;
use drover::v1;

use super::{
    Globals,
    submit::{TaskOptions, Urgency},
};
use crate::{
    api::{all_pages, call},
    output::{self, Table, format},
};

#[derive(clap::Subcommand)]
pub enum Schedule {
    /// Submit a task at the times that a cron line names
    Add(Box<Add>),
    /// List schedules, with their next time and last task
    List,
    /// Remove a schedule. Its tasks go on
    Remove { name: String },
}

#[derive(clap::Args)]
pub struct Add {
    name: String,
    /// One line that says what to do
    title: String,
    /// The project's name
    #[arg(long, value_name = "NAME")]
    project: String,
    /// Minute, hour, day of month, month and day of week; or @daily and its like
    #[arg(long, value_name = "LINE")]
    cron: String,
    /// The IANA time zone of the cron line
    #[arg(long, default_value = "UTC", value_name = "ZONE")]
    timezone: String,
    /// Fire even while the schedule's last task has not ended
    #[arg(long)]
    concurrent: bool,
    #[command(flatten)]
    options: TaskOptions,
    #[command(flatten)]
    urgency: Urgency,
}

impl Schedule {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let api = globals.target.connect().await?;
        match self {
            Self::Add(add) => {
                let Add { name, title, project, cron, timezone, concurrent, options, urgency } = *add;
                let (request_id, priority) = (String::new(), urgency.priority);
                let task = Some(v1::CreateTaskRequest { project, request_id, priority, ..options.request(&title)? });
                let request = v1::CreateScheduleRequest { name, cron, timezone, task, concurrent };
                let schedule = call!(api.schedules.create_schedule(request)).await?;
                globals.warn_unless_up("it fires on time")?;
                let next = format::local_time(schedule.next_time);
                globals.print(
                    &schedule,
                    &format!("Schedule {} fires next at {next}, by this machine's clock", schedule.name),
                )
            }
            Self::Remove { name } => {
                let schedule = call!(api.schedules.delete_schedule(v1::DeleteScheduleRequest { name })).await?;
                globals.print(&schedule, &format!("Removed schedule {}", schedule.name))
            }
            Self::List => {
                let all = all_pages!(api.schedules.list_schedules(v1::ListSchedulesRequest::default()).schedules);
                if globals.json {
                    return output::json_each(&all);
                }
                let rows = all.into_iter().map(|it| {
                    let (task, next) = (it.task.unwrap_or_default(), format::local_time(it.next_time));
                    [it.name, task.project, it.cron, it.timezone, next, it.last_task_id, task.title]
                });
                Table::new(["NAME", "PROJECT", "CRON", "ZONE", "NEXT, LOCAL TIME", "LAST TASK", "TITLE"], rows)
                    .print_or("No schedules. Add one with `drover schedule add`.")
            }
        }
    }
}
