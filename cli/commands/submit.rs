//! `submit`, and the description of a task that it shares with `run`.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use drover::{
    artefact, limits, text,
    v1::{Artefact, CreateTaskRequest},
};

use super::{Globals, plan};
use crate::api::{call, new_request_id};

#[derive(clap::Args)]
pub struct Submit {
    /// One line that says what to do
    #[arg(required_unless_present = "issue")]
    title: Option<String>,
    /// The project's name. With --issue, needed only if several projects have that repository
    #[arg(long, value_name = "NAME", required_unless_present = "issue")]
    project: Option<String>,
    /// An open issue, by its address or a key such as ENG-12, in place of title and body
    #[arg(long, value_name = "URL|KEY", conflicts_with_all = ["title", "body_file"])]
    #[arg(value_parser = clap::builder::NonEmptyStringValueParser::new())]
    issue: Option<String>,
    #[command(flatten)]
    options: TaskOptions,
    #[command(flatten)]
    attachments: Attachments,
    /// Makes the submission safe to repeat: the same key gets the first task
    #[arg(long, value_parser = clap::builder::NonEmptyStringValueParser::new())]
    key: Option<String>,
    /// Start only once this task is complete, from a base that holds its work. May be repeated
    #[arg(long, value_name = "ID", value_delimiter = ',')]
    after: Vec<String>,
    #[command(flatten)]
    urgency: Urgency,
}

#[derive(clap::Args)]
pub struct Urgency {
    /// From -100 to 100. Higher runs sooner
    #[arg(long, default_value_t = 0, value_name = "N", allow_negative_numbers = true)]
    pub priority: i32,
}

#[derive(clap::Args)]
pub struct TaskOptions {
    /// The full description; `-` reads stdin
    #[arg(long, value_name = "FILE")]
    body_file: Option<PathBuf>,
    /// A context.json or a Markdown plan. The task then starts at implement
    #[arg(long, value_name = "FILE")]
    plan: Option<PathBuf>,
    /// Only implement, verify and deliver
    #[arg(long)]
    quick: bool,
    /// The branch to start from
    #[arg(long, value_name = "BRANCH")]
    base: Option<String>,
    /// The model for every phase
    #[arg(long, value_name = "NAME")]
    model: Option<String>,
    /// Implement the plan N times, from 1 to 8, and deliver the best [default: the project's `race`]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=i64::from(limits::CANDIDATES)))]
    race: Option<u32>,
}

#[derive(clap::Args)]
pub struct Attachments {
    /// A file for the agents, such as a screenshot or a log. May be repeated
    #[arg(long, value_name = "FILE")]
    attach: Vec<PathBuf>,
}

impl Attachments {
    pub fn read(&self) -> Result<Vec<Artefact>> {
        let read = |path: &PathBuf| {
            let (name, mut content) = (path.file_name().unwrap_or_default().to_string_lossy().into_owned(), Vec::new());
            let read =
                File::open(path).and_then(|file| file.take(limits::ATTACHMENT as u64 + 1).read_to_end(&mut content));
            read.map(|_| Artefact { name, content }).with_context(|| format!("cannot attach {}", path.display()))
        };
        let attachments = self.attach.iter().take(limits::ATTACHMENTS + 1).map(read).collect::<Result<Vec<_>>>()?;
        artefact::check_attachments(&attachments).map_err(anyhow::Error::msg)?;
        Ok(attachments)
    }
}

/// Reads a text file, or stdin for `-`.
pub fn read_text(path: &Path, limit: usize) -> Result<String> {
    Ok(text::read_file(if path == "-" { Path::new("/dev/stdin") } else { path }, limit)?)
}

impl TaskOptions {
    /// Reads and validates everything that needs no server. The returned request lacks only its project.
    pub fn request(self, title: &str) -> Result<CreateTaskRequest> {
        let title = title.trim();
        ensure!(!title.is_empty(), "the title is empty; say in one line what to do");
        ensure!(
            title.len() <= limits::TITLE && !title.contains(|c: char| c.is_control() && c != '\t'),
            "the title must be one line of at most {}, without control characters; put the rest in --body-file",
            limits::display(limits::TITLE)
        );
        Ok(CreateTaskRequest { title: title.into(), ..self.untitled_request()? })
    }

    fn untitled_request(self) -> Result<CreateTaskRequest> {
        if let Some(base) = &self.base {
            ensure!(text::is_branch(base), "git allows no branch named `{base}`; check --base");
        }
        Ok(CreateTaskRequest {
            body: self.body_file.map(|path| read_text(&path, limits::BODY)).transpose()?.unwrap_or_default(),
            plan: self.plan.map(|path| plan::read(&path)).transpose()?.map(|(text, _)| text).unwrap_or_default(),
            quick: self.quick,
            base: self.base.unwrap_or_default(),
            model: self.model.unwrap_or_default(),
            race: self.race.unwrap_or_default(),
            request_id: new_request_id(),
            ..Default::default()
        })
    }
}

impl Submit {
    pub async fn run(self, globals: &Globals) -> Result<()> {
        let mut request = match self.issue {
            Some(url) => CreateTaskRequest { issue_url: url.trim().into(), ..self.options.untitled_request()? },
            None => self.options.request(&self.title.unwrap_or_default())?,
        };
        request.project = self.project.unwrap_or_default();
        request.priority = self.urgency.priority;
        request.attachments = self.attachments.read()?;
        request.after = self.after;
        request.request_id = self.key.unwrap_or(request.request_id);
        let api = globals.target.connect().await?;
        let task = call!(api.tasks.create_task(request)).await?;
        if !globals.json {
            crate::output::note(&crate::output::task::status(&task));
        }
        globals.warn_if_no_worker(&task).await?;
        // The id stands alone on stdout, for `id=$(drover submit …)`.
        globals.print(&task, &task.id)
    }
}
