//! The result of a replay, as JSON, as a table and as a page.

use std::time::Duration;

use anyhow::{Result, ensure};
use minijinja::{Environment, context, value::Serde};
use serde::Serialize;

use super::{
    attempt::{Attempt, Score},
    config::Config,
    statistics::{self, Estimate},
    tasks::{LeftOut, PastTask},
};
use crate::output::{Table, format};

/// The accepted chance that any comparison of a replay names a winner by luck.
const SIGNIFICANCE: f64 = 0.05;

#[derive(Serialize)]
pub struct Report {
    tasks: usize,
    results: Vec<Summary>,
    comparisons: Vec<Comparison>,
    left_out: LeftOut,
    sandboxed: bool,
    commits: Vec<Row>,
}

/// One task, with an attempt for each configuration.
#[derive(Serialize)]
pub struct Row {
    commit: String,
    title: String,
    issue_url: Option<String>,
    attempts: Vec<Attempt>,
}

#[derive(Serialize)]
struct Summary {
    config: String,
    solved: usize,
    wrong: usize,
    blocked: usize,
    solved_share: Estimate,
    cost_usd: Option<f64>,
    usd_per_task: Option<Estimate>,
    usd_per_solved: Option<Estimate>,
    seconds_per_task: Option<Estimate>,
}

#[derive(Serialize)]
struct Comparison {
    first: String,
    second: String,
    only_first: usize,
    only_second: usize,
    p: f64,
    /// Absent if the sample is too small to tell.
    better: Option<String>,
}

/// One measure of every configuration, which is a column of the table and a plot on the page.
#[derive(Serialize)]
struct Measure {
    title: &'static str,
    /// The value at the right edge of the plot.
    scale: f64,
    estimates: Vec<Option<Estimate>>,
    labels: Vec<String>,
}

pub fn time(seconds: f64) -> String {
    format::span(Duration::try_from_secs_f64(seconds).unwrap_or_default())
}

impl Row {
    pub(super) fn new(task: &PastTask, attempts: Vec<Attempt>) -> Self {
        Self { commit: task.commit.id.clone(), title: task.title.clone(), issue_url: task.issue_url.clone(), attempts }
    }
}

impl Summary {
    fn new(config: &Config, attempts: &[&Attempt]) -> Self {
        let count = |score| attempts.iter().filter(|attempt| attempt.score == score).count();
        let ratio = |pair: fn(&Attempt) -> Option<(f64, f64)>| {
            statistics::ratio(&attempts.iter().map(|attempt| pair(attempt)).collect::<Option<Vec<_>>>()?)
        };
        Self {
            config: config.name.clone(),
            solved: count(Score::Solved),
            wrong: count(Score::Wrong),
            blocked: count(Score::Blocked),
            solved_share: statistics::share(count(Score::Solved), attempts.len()),
            cost_usd: attempts.iter().map(|attempt| attempt.cost_usd).sum(),
            usd_per_task: ratio(|attempt| Some((attempt.cost_usd?, 1.0))),
            usd_per_solved: ratio(|attempt| Some((attempt.cost_usd?, f64::from(attempt.score == Score::Solved)))),
            seconds_per_task: ratio(|attempt| Some((attempt.seconds, 1.0))),
        }
    }
}

impl Comparison {
    fn sentence(&self) -> String {
        let Self { first, second, only_first, only_second, p, better } = self;
        let verdict = better.as_ref().map_or("The sample is too small to tell".into(), |it| format!("{it} is better"));
        format!("{first} against {second}: {only_first} won, {only_second} lost. {verdict} (p = {p:.3}).")
    }
}

impl Report {
    pub(super) fn new(configs: &[Config], mut rows: Vec<Row>, mut left_out: LeftOut, sandboxed: bool) -> Result<Self> {
        // A flaky task leaves every configuration's score, so that all are still compared on the same tasks.
        left_out.flaky += rows.extract_if(.., |row| row.attempts.iter().any(|it| it.score == Score::Flaky)).count();
        ensure!(!rows.is_empty(), "every task turned out to be flaky; fix the tests, or raise --limit");
        let of = |nth: usize| Vec::from_iter(rows.iter().map(|row| &row.attempts[nth]));
        let results = configs.iter().enumerate().map(|(nth, config)| Summary::new(config, &of(nth))).collect();

        let pairs = Vec::from_iter((0..configs.len()).flat_map(|a| (a + 1..configs.len()).map(move |b| (a, b))));
        let only = |a: usize, b: usize| {
            let is_solved = |row: &Row, nth: usize| row.attempts[nth].score == Score::Solved;
            rows.iter().filter(|row| is_solved(row, a) && !is_solved(row, b)).count()
        };
        let compare = |&(a, b): &(usize, usize)| {
            let (only_first, only_second) = (only(a, b), only(b, a));
            let (first, second) = (configs[a].name.clone(), configs[b].name.clone());
            let p = statistics::paired_p(only_first, only_second);
            let ahead = if only_first > only_second { &first } else { &second };
            let better = (p < SIGNIFICANCE / pairs.len() as f64).then(|| ahead.clone());
            Comparison { first, second, only_first, only_second, p, better }
        };
        let comparisons = pairs.iter().map(compare).collect();
        Ok(Self { tasks: rows.len(), results, comparisons, left_out, sandboxed, commits: rows })
    }

    fn measures(&self) -> [Measure; 4] {
        let measure = |title, estimate: fn(&Summary) -> Option<Estimate>, unit: fn(f64) -> String| {
            let estimates: Vec<_> = self.results.iter().map(estimate).collect();
            let label = |(estimate, summary): (&Option<Estimate>, &Summary)| match *estimate {
                None if summary.cost_usd.is_some() => "none solved".to_owned(),
                None => "unknown".to_owned(),
                Some(Estimate { value, low, high }) if low == high => unit(value),
                Some(Estimate { value, low, high }) if high.is_infinite() => {
                    format!("{} ({} or more)", unit(value), unit(low))
                }
                Some(Estimate { value, low, high }) => format!("{} ({} to {})", unit(value), unit(low), unit(high)),
            };
            let ends = estimates.iter().flatten().flat_map(|it| [it.value, it.high]).filter(|end| end.is_finite());
            let scale = ends.fold(f64::MIN_POSITIVE, f64::max);
            Measure { title, scale, labels: estimates.iter().zip(&self.results).map(label).collect(), estimates }
        };
        let dollars = |usd| format::cost(Some(usd), 0);
        [
            Measure { scale: 1.0, ..measure("Solved", |it| Some(it.solved_share), |it| format!("{:.0}%", it * 100.0)) },
            measure("Cost per task", |it| it.usd_per_task, dollars),
            measure("Cost per solved task", |it| it.usd_per_solved, dollars),
            measure("Time per task", |it| it.seconds_per_task, time),
        ]
    }

    fn sentences(&self) -> Vec<String> {
        let mut sentences: Vec<String> = self.comparisons.iter().map(Comparison::sentence).collect();
        sentences.push(format!("Intervals are at 95%. Commits left out: {}.", self.left_out));
        sentences.extend((!self.sandboxed).then(|| "There was no sandbox, so an agent could read the answers.".into()));
        sentences
    }

    pub fn text(&self) -> String {
        let measures = self.measures();
        let rows = self.results.iter().enumerate().map(|(nth, it)| {
            let [share, cost, per_solved, time] = measures.each_ref().map(|measure| measure.labels[nth].clone());
            let solved = format!("{}/{}", it.solved, self.tasks);
            [it.config.clone(), solved, share, it.wrong.to_string(), it.blocked.to_string(), cost, per_solved, time]
        });
        let header = ["CONFIG", "SOLVED", "SHARE", "WRONG", "BLOCKED", "COST/TASK", "COST/SOLVED", "TIME/TASK"];
        let sentences = self.sentences().join("\n");
        format!("{}\n{}\n", Table::new(header, rows).text(), drover::text::printable(&sentences))
    }

    pub fn page(&self, repo: &str) -> Result<String> {
        let (measures, sentences) = (Serde(self.measures()), self.sentences());
        // The name's ending makes the template escape every value as HTML.
        let variables = context! { repo, report => Serde(self), measures, sentences };
        Ok(Environment::new().render_named_str("report.html", include_str!("report.html"), variables)?)
    }
}
