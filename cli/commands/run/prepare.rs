//! Checks all that a task needs before anything is started, then submits or resumes it.

use std::{
    ffi::OsString,
    fs,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use anyhow::{Result, ensure};
use drover::{
    sandbox::Mode,
    text,
    v1::{self, CreateTaskRequest, Task},
};
use tonic::Code;

use super::guess;
use crate::{
    api::{Api, call},
    commands::project::warn_of_forge,
    local::{DataFolder, Keeper, OneJob, agent, sandbox},
    output::{self, format},
    repo::{FILE_NAME, Repo, SettingsFile, Tip, detect::Detected},
    trial::Trial,
};

pub enum Start {
    New { request: Box<CreateTaskRequest>, repo: Repo, file: SettingsFile },
    Resume { id: String, file: Option<SettingsFile> },
}

impl Start {
    pub async fn new(
        mut request: CreateTaskRequest,
        repo: &str,
        config: Option<&Path>,
        dirty: bool,
        job: OneJob<'_>,
    ) -> Result<Self> {
        let repo = Repo::locate(repo)?;
        let named_base = Some(request.base.clone()).filter(|base| !base.is_empty());
        if named_base.is_some() && config.is_none() {
            repo.tip(named_base.as_deref())?;
        }
        let mut guess = None;
        let mut file = match config {
            Some(path) => SettingsFile::read(path)?,
            None => {
                let files = repo.files(named_base.as_deref())?;
                let own = SettingsFile::among(&files)?;
                let path = repo.checkout().map(|root| root.join(FILE_NAME));
                // The path is kept even if no file is there, so that `--resume` finds one that is written later.
                own.map_or_else(
                    || SettingsFile::guessed(guess.insert(Detected::in_folder(files.path())?).to_toml(), path),
                    Ok,
                )?
            }
        };
        ensure!(
            !dirty || (repo.checkout().is_some() && file.settings.forge.is_none()),
            "--dirty needs a checkout, and settings with no forge; commit and push the changes, then name their branch with --base"
        );
        let base = named_base.as_deref().or(file.settings.base.as_deref()).filter(|_| !dirty);
        let (checkout, uncommitted) = (repo.checkout().map(Path::to_owned), repo.uncommitted()?);
        // A pull request's branch must reach the forge, which a push into the checkout would not.
        let repo = if file.settings.forge.is_some() { repo.upstream()? } else { repo };
        request.base = match &file.settings.forge {
            // The base is not looked up here, because perhaps only the server's credential can read the repository.
            Some(forge) if forge.provides_credential(&repo.location) => base.unwrap_or_default().into(),
            _ => match repo.tip(base)? {
                Tip { branch: Some(branch), .. } => branch,
                Tip { commit, .. } => repo.branch_at("drover-base", &commit)?,
            },
        };
        request.project = repo.project_name();
        // The workers of `up` have their own PATH and login, and report on them.
        if job.data.running().is_none_or(|system| system.keeper != Keeper::Up) {
            let race = if request.race > 0 { request.race } else { file.settings.race };
            for one in agent::agents_of(
                &drover::settings::Settings { race, ..file.settings.clone() },
                request.quick,
                !request.plan.is_empty(),
            ) {
                agent::check(&one, checkout.as_deref())?;
            }
        }

        sandbox::check(job.sandbox, file.settings.sandbox.require)?;
        if dirty && !uncommitted.is_empty() {
            request.base = repo.branch_with_uncommitted()?;
        } else {
            warn_of_uncommitted(&uncommitted, &request.base, file.settings.forge.is_none());
        }
        if let Some(guess) = guess.filter(|guess| !guess.is_empty()) {
            output::note(&format!(
                "No drover.toml (`drover init` writes one). The checks are: {}",
                guess.commands().join("; ")
            ));
            let trial = Trial::new(job, &repo, repo.tip(Some(&request.base))?);
            file = SettingsFile::guessed(guess::prove(trial, guess).await?, file.path)?;
        }
        if file.settings.checks.is_empty() {
            output::warning(
                "there are no checks, so the change will be unverified; list yours under `checks` in drover.toml",
            );
        }
        Ok(Self::New { request: Box::new(request), repo, file })
    }

    pub fn resume(id: String, config: Option<&Path>, data: &DataFolder, mode: Mode) -> Result<Self> {
        ensure!(data.admin_token().is_ok(), "{data} holds no tasks; give the --data that task {id} was run with");
        let file = config.map(SettingsFile::read).transpose()?;
        sandbox::check(mode, file.as_ref().is_some_and(|file| file.settings.sandbox.require))?;
        Ok(Self::Resume { id, file })
    }

    /// Submits or resumes the task. Returns it, with the sequence number of the last event that need not be shown.
    pub async fn begin(self, api: &Api, data: &DataFolder) -> Result<(Task, i32)> {
        match self {
            Self::New { request, repo, file } => {
                register(api, &request.project, &repo, &file).await?;
                remember_source(data, &request.project, &file)?;
                if file.settings.forge.is_some() {
                    warn_of_forge(api, &request.project).await;
                }
                let task = call!(api.tasks.create_task(*request)).await?;
                output::note(&format!(
                    "Task {}: {} (from {} in {})",
                    task.id,
                    task.title,
                    base_name(&task.base),
                    repo.location
                ));
                Ok((task, 0))
            }
            Self::Resume { id, file } => {
                let task = api.task(&id).await?;
                if !task.state().has_ended() {
                    refresh_settings(api, data, &task.project, file).await?;
                }
                output::note(&format!("Task {}: {}", task.id, task.title));
                let (seen, may_retry) = (task.last_event, task.open_questions.is_empty());
                Ok((api.continue_task(task, may_retry).await?, seen))
            }
        }
    }
}

fn base_name(base: &str) -> &str {
    if base.is_empty() { "the default branch" } else { base }
}

fn warn_of_uncommitted(paths: &[String], base: &str, may_be_dirty: bool) {
    const SHOWN: usize = 3;
    if !paths.is_empty() {
        let names = paths[..paths.len().min(SHOWN)].join(", ");
        let more = if paths.len() > SHOWN { format!(" and {} more", paths.len() - SHOWN) } else { String::new() };
        output::warning(&format!(
            "uncommitted changes are left out ({}{more}); the task starts from the last commit of {}{}",
            format::one_line(&names),
            base_name(base),
            if may_be_dirty { ", unless you give --dirty" } else { " on origin" }
        ));
    }
}

async fn register(api: &Api, name: &str, repo: &Repo, file: &SettingsFile) -> Result<()> {
    let request =
        v1::CreateProjectRequest { name: name.into(), repo: repo.location.clone(), settings: file.text.clone() };
    match call!(api.projects.create_project(request)).await {
        Err(error) if error.code == Code::AlreadyExists => update(api, name, file).await,
        created => Ok(created.map(drop)?),
    }
}

async fn update(api: &Api, name: &str, file: &SettingsFile) -> Result<()> {
    let request =
        v1::UpdateProjectRequest { name: name.into(), settings: Some(file.text.clone()), ..Default::default() };
    Ok(call!(api.projects.update_project(request)).await.map(drop)?)
}

/// Returns the path of the file that records where a project's settings were read from.
fn source_record(data: &DataFolder, project: &str) -> Result<PathBuf> {
    ensure!(text::is_name(project), "`{project}` is no project's name");
    fs::create_dir_all(data.join("settings-paths"))?;
    Ok(data.join("settings-paths").join(project))
}

fn remember_source(data: &DataFolder, project: &str, file: &SettingsFile) -> Result<()> {
    let path = file.path.clone().unwrap_or_default();
    Ok(fs::write(source_record(data, project)?, path.into_os_string().into_vec())?)
}

/// Reads the settings again, since the remedy for a blocked task is often to change them.
async fn refresh_settings(api: &Api, data: &DataFolder, project: &str, given: Option<SettingsFile>) -> Result<()> {
    let remembered = fs::read(source_record(data, project)?).map(|path| PathBuf::from(OsString::from_vec(path)));
    let file = match (given, remembered) {
        (Some(file), _) => file,
        (None, Ok(path)) if path.is_file() => SettingsFile::read(&path)?,
        _ => return Ok(()),
    };
    remember_source(data, project, &file)?;
    update(api, project, &file).await
}
