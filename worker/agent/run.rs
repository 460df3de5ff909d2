//! Runs any agent to its end: logs what it prints, and ends it when it stalls, lingers or is told to stop.

use std::{mem, path::PathBuf, pin::pin, time::Duration};

use drover::{
    limits,
    mask::{MaskedStream, Masker},
};
use tokio::{sync::watch, time::Instant};

use super::{
    Agent, Format, Progress, Report,
    report::keep_tail,
    stream::{Handshake, Reader},
};
use crate::worker::{
    data::TaskFolder,
    failure::{Failure, FailureKind},
    log::{JobLog, Line, Lines, RawFile},
    process::{Event, Exit, Process, Program, at},
};

/// How long an agent may live on after its final result.
const LINGER: Duration = Duration::from_secs(3);
/// How long after its start an agent may take to complete the handshake, whatever else it prints.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Run<'a> {
    pub agent: &'a dyn Agent,
    pub task: &'a TaskFolder,
    /// The worktree, at the path that the agent sees.
    pub tree: PathBuf,
    pub log: &'a JobLog,
    pub masker: &'a Masker,
    pub progress: &'a watch::Sender<Progress>,
    pub stall_timeout: Option<Duration>,
}

pub struct RunOutcome {
    pub verdict: Result<(), Failure>,
    /// `None` if the agent never started, or was stopped before it had finished.
    pub exit_code: Option<i32>,
    pub report: Report,
}

impl RunOutcome {
    /// Returns the failure if the agent gave up before the model's first response, as when the agent or the model
    /// rejects a transcript.
    pub fn early_failure(&self) -> Option<&Failure> {
        let is_early = self.exit_code.is_some() && !self.report.was_answered;
        self.verdict.as_ref().err().filter(|failure| is_early && failure.kind == FailureKind::Failed)
    }
}

/// Why the worker ended the agent.
enum StopCause {
    Lingered,
    Interrupted(Failure),
}

impl Run<'_> {
    /// Returns once the agent and all its descendants are dead. The agent is stopped early if `interrupted` completes.
    pub async fn run(
        &self,
        program: &Program,
        format: Option<Box<dyn Format>>,
        interrupted: impl Future<Output = Failure>,
    ) -> Result<RunOutcome, Failure> {
        let mut sink = OutputSink::new(self, format);
        let mut process = Process::start(program).await?;
        let handshake_timeout = self.stall_timeout.map_or(HANDSHAKE_TIMEOUT, |limit| limit.min(HANDSHAKE_TIMEOUT));
        let handshake_deadline = Instant::now() + handshake_timeout;
        let mut interrupted = pin!(interrupted);
        let (mut last_output, mut finished, mut cause) = (Instant::now(), None::<Instant>, None);
        let exit = loop {
            let stalled = self.stall_timeout.and_then(|limit| last_output.checked_add(limit));
            let handshake = sink.reader.format.as_ref().and_then(|format| format.handshake());
            tokio::select! {
                event = process.next() => {
                    match event {
                        Event::Stdout(bytes) => sink.stdout(Some(&bytes)),
                        Event::Stderr(bytes) => sink.stderr(Some(&bytes)),
                        Event::Ended(exit) => break exit,
                    }
                    last_output = Instant::now();
                    for reply in mem::take(&mut sink.reader.parsed.replies) {
                        process.send(reply).await;
                    }
                    let has_result = sink.reader.parsed.report.result.is_some();
                    if has_result && finished.is_none() && program.is_dialogue {
                        process.end_input().await;
                    }
                    finished = has_result.then(|| finished.unwrap_or(last_output));
                }
                failure = &mut interrupted, if cause.is_none() => {
                    cause = Some(StopCause::Interrupted(failure));
                    process.interrupt().await;
                }
                () = at(Some(handshake_deadline)), if cause.is_none() && finished.is_none() && handshake.is_some() => {
                    let Handshake { request, hint } = handshake.unwrap_or_default();
                    let limit = humantime::format_duration(handshake_timeout);
                    let what = format!("the agent did not answer `{request}` within {limit}{hint}");
                    let message = sink.reader.parsed.report.explain(&what);
                    cause = Some(StopCause::Interrupted(FailureKind::Failed.because(message)));
                    process.interrupt().await;
                }
                () = at(stalled), if cause.is_none() && finished.is_none() && handshake.is_none() => {
                    let silence = humantime::format_duration(self.stall_timeout.unwrap_or_default());
                    let message = format!("the agent stalled: it printed nothing for {silence} (limits.stall_timeout)");
                    cause = Some(StopCause::Interrupted(FailureKind::Failed.because(message)));
                    process.interrupt().await;
                }
                () = at(finished.map(|finished| finished + LINGER)), if cause.is_none() => {
                    cause = Some(StopCause::Lingered);
                    process.kill();
                }
            }
        };
        sink.stdout(None);
        sink.stderr(None);
        Ok(self.conclude(&exit, cause, sink.reader.parsed.report))
    }

    fn conclude(&self, exit: &Exit, cause: Option<StopCause>, mut report: Report) -> RunOutcome {
        report.never_started = matches!(exit, Exit::NotStarted(_));
        let (verdict, exit_code) = match cause {
            Some(StopCause::Interrupted(failure)) => (Err(failure), None),
            Some(StopCause::Lingered) => {
                self.log.warn("the agent did not exit after its result, and was killed");
                (self.agent.judge(&Exit::Code(0), &report), Some(exit.number()))
            }
            None => (self.agent.judge(exit, &report), (!report.never_started).then(|| exit.number())),
        };
        RunOutcome { verdict, exit_code, report }
    }
}

/// Receives an agent's output. In each method, `None` marks the end of the stream.
struct OutputSink<'a> {
    log: &'a JobLog,
    progress: &'a watch::Sender<Progress>,
    reader: Reader,
    logged_session: Option<uuid::Uuid>,
    stdout: Output,
    stderr: Output,
}

impl<'a> OutputSink<'a> {
    fn new(run: &Run<'a>, format: Option<Box<dyn Format>>) -> Self {
        let reader = Reader::new(format, &run.tree.to_string_lossy());
        let output = |name, longest_line| Output {
            masked: run.masker.stream(),
            raw: RawFile::open(&run.task.meta(name)),
            lines: Lines::new(longest_line),
        };
        Self {
            log: run.log,
            progress: run.progress,
            stdout: output("ai-output.jsonl", reader.longest_line()),
            reader,
            logged_session: None,
            stderr: output("ai-stderr.log", limits::LOG_LINE),
        }
    }

    fn stdout(&mut self, bytes: Option<&[u8]>) {
        self.stdout.lines(bytes).iter().for_each(|line| self.reader.read(line));
        if bytes.is_none() {
            self.reader.finish();
        }
        let entries = mem::take(&mut self.reader.parsed.entries);
        if let Some(session) = self.reader.parsed.report.session
            && self.logged_session.replace(session) != Some(session)
        {
            self.log.write(&format!("The agent's conversation is {session}"));
        }
        self.progress.send_modify(|progress| progress.note(&self.reader.parsed.report, &entries));
        self.log.write_all(&entries);
    }

    fn stderr(&mut self, bytes: Option<&[u8]>) {
        let mut entries = Vec::new();
        for text in self.stderr.lines(bytes).iter().map(Line::text) {
            keep_tail(&mut self.reader.parsed.report.stderr, &text);
            entries.push(format!("stderr: {text}"));
        }
        self.log.write_all(&entries);
    }
}

struct Output {
    masked: MaskedStream,
    raw: RawFile,
    lines: Lines,
}

impl Output {
    fn lines(&mut self, bytes: Option<&[u8]>) -> Vec<Line> {
        let masked = match bytes {
            Some(bytes) => self.masked.push(bytes),
            None => self.masked.finish(),
        };
        self.raw.write(&masked);
        if bytes.is_some() { self.lines.push(&masked) } else { self.lines.finish(&masked) }
    }
}
