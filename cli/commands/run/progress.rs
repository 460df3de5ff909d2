//! Shows phases and elapsed time on stderr: a line for each event and, on a terminal, a live line for the current
//! phase.

use std::time::Instant;

use console::{Term, style};
use drover::{
    text::printable,
    v1::{Event, Task},
};

use crate::output::{self, format};

pub struct Progress {
    terminal: Option<Term>,
    start: Instant,
    job_start: Option<prost_types::Timestamp>,
    /// The code of the last reason for being queued that was printed.
    reason: String,
    has_live_line: bool,
}

impl Progress {
    pub fn start() -> Self {
        let terminal = Some(Term::stderr()).filter(|terminal| terminal.is_term() && !console::is_dumb());
        Self { terminal, start: Instant::now(), job_start: None, reason: String::new(), has_live_line: false }
    }

    pub fn event(&mut self, event: &Event) {
        let outcome = event.details.get("outcome").map_or("", String::as_str);
        let took = format::between(self.job_start, event.time);
        let text = match event.kind.as_str() {
            "job_started" => {
                self.job_start = event.time;
                self.reason.clear();
                if self.terminal.is_some() {
                    return;
                }
                "started".into()
            }
            "race_started" => {
                self.job_start = event.time;
                event.message.clone()
            }
            "job_ended" if outcome == "succeeded" && !took.is_empty() => format!("ran for {took}"),
            "directive" if let Some(directive) = event.details.get("directive") => {
                format!("{directive}, by {}", event.author)
            }
            // The final report covers these events.
            "task_created" | "race_decided" | "phase_completed" | "delivered" | "task_waiting" | "task_blocked"
            | "task_completed" => {
                return;
            }
            _ => event.message.clone(),
        };
        self.line(&event.phase, &text);
    }

    pub fn status(&mut self, task: &Task) {
        if let Some(reason) = &task.reason
            && reason.code != "STARTING"
            && reason.code != self.reason
        {
            self.reason.clone_from(&reason.code);
            self.line(&task.current_phase, &reason.message);
        }
        let Some((_, width)) = self.terminal.as_ref().map(Term::size) else { return };
        let doing = match task.reason {
            Some(_) => "queued".into(),
            None => format!("running {}", format::between(self.job_start, None)),
        };
        // The phases that decide a race are not listed, and count as part of implement.
        let position = |name: &str| task.phases.iter().position(|phase| phase.name == name);
        let place = position(&task.current_phase).or(position("implement")).map_or(0, |at| at + 1);
        let text = self.entry(&task.current_phase, &format!("{doing} (phase {place} of {})", task.phases.len()));
        self.clear();
        output::raw_note(&console::truncate_str(&text, usize::from(width).saturating_sub(1), ""));
        self.has_live_line = true;
    }

    pub fn clear(&mut self) {
        if std::mem::take(&mut self.has_live_line)
            && let Some(terminal) = &self.terminal
        {
            let _ = terminal.clear_line();
        }
    }

    fn line(&mut self, phase: &str, text: &str) {
        self.clear();
        output::raw_note(&(self.entry(phase, text) + "\n"));
    }

    fn entry(&self, phase: &str, text: &str) -> String {
        let elapsed = style(format!("{:>7}", format::span(self.start.elapsed()))).for_stderr().dim();
        let phase = style(format!("{:10}", printable(phase))).for_stderr().cyan();
        format!("{elapsed}  {phase}  {}", printable(text).trim_end().replace('\n', &format!("\n{:21}", "")))
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.clear();
    }
}
