//! Finds the project's prepared base on this worker, or makes it. Prepared bases need bubblewrap, since their files are
//! valid only at the one path that bubblewrap gives every workspace.

use std::{
    fs,
    sync::Arc,
    time::{Duration, SystemTime},
};

use sha2::{Digest, Sha256};
use tokio::sync::Mutex;

use super::{Job, clock::LimitOverride, limit, programs::Role, setup, source::Origin};
use crate::worker::{
    failure::Failure,
    git::{self, ChangedPath, Oid, TreePosition},
    workspace::{PreparedBase, ProjectBases, Reuse, SetupRecord},
};

/// Sources are dated back by this much, so that all that is built from them is newer on any file system.
const AGE_OF_SOURCES: Duration = Duration::from_mins(1);

/// Caches the base that the job has opened, with the commit that it was opened for, since opening a base scans all its
/// files.
pub type LastBase = Mutex<Option<(Oid, Arc<PreparedBase>)>>;

/// How a workspace at some commit starts from a prepared base.
pub struct Seed {
    pub base: Arc<PreparedBase>,
    pub changed: Vec<ChangedPath>,
    pub reuse: Reuse,
    /// Whether the sandbox must show the workspace at a different path from the base's.
    pub is_moved: bool,
}

impl Job<'_> {
    /// A digest of all that setup depends on, other than the commit.
    pub(super) async fn setup_key(&self) -> Result<String, Failure> {
        let (lease, source) = (self.lease, &self.source);
        let sandbox = &self.worker.sandbox;
        let sandbox = sandbox.method.is_on().then(|| {
            let listed = lease.sandbox.as_ref().map(|it| (&it.read, &it.write, &it.hide, &it.hosts, it.open_network));
            (sandbox.method.has_fixed_paths(), sandbox.copied_settings(), listed)
        });
        let mut variables = self.environment(Role::Setup).into_variables();
        variables.retain(|(name, _)| name != "TMPDIR");
        variables.sort();
        let files = (&source.repo, &source.sparse, source.submodules, self.copies().await?.files);
        let inputs = format!("{:?}", (files, &lease.setup, &lease.setup_when, variables, sandbox));
        Ok(hex::encode(&Sha256::digest(inputs)[..8]))
    }

    pub(super) async fn project_bases(&self) -> Result<ProjectBases, Failure> {
        Ok(self.worker.bases.of(&self.source.project, &self.setup_key().await?))
    }

    /// Takes the project's lock of this name with the job's clock paused, then starts a time limit for work on the
    /// base.
    pub(super) async fn lock_base_work(
        &self,
        bases: &ProjectBases,
        name: &str,
    ) -> Result<(fs::File, LimitOverride<'_>), Failure> {
        let waiting = self.clock.pause("", None);
        let on_wait = || self.log.write(&format!("Waiting for another job, which runs the {name} on the base"));
        let lock = self.unless_interrupted(bases.lock(name, on_wait)).await?;
        drop(waiting);
        Ok((lock, self.clock.pause(&format!("the {name} on the base"), limit(self.lease.base_timeout))))
    }

    pub(super) async fn seed(&self, origin: &Origin, commit: Oid) -> Result<Option<Seed>, Failure> {
        let Some(base) = self.prepared_base(origin).await? else { return Ok(None) };
        base.look_for_warm_part();
        let changed = origin.clone.changed_paths(git::oid(&base.setup.commit)?, commit).await?;
        let mut reuse = Reuse::decide(&changed, &self.lease.setup, &self.lease.setup_when, base.setup.reads.as_deref());
        // A setup command that uses a `DROVER_` variable has a different result for each task, so it cannot be skipped.
        reuse.skips_setup &= !self.lease.setup.iter().any(|command| command.contains("DROVER_"));
        Ok(Some(Seed { base, changed, reuse, is_moved: false }))
    }

    pub(super) async fn prepared_base(&self, origin: &Origin) -> Result<Option<Arc<PreparedBase>>, Failure> {
        if !self.worker.sandbox.method.has_fixed_paths() {
            return Ok(None);
        }
        let mut last = self.last_base.lock().await;
        if let Some((_, base)) = last.as_ref().filter(|(commit, _)| *commit == origin.commit) {
            return Ok(Some(base.clone()));
        }
        let bases = self.project_bases().await?;
        let base = match self.find_base(&bases, origin).await? {
            Some(base) => base,
            None => {
                let _lock = self.lock_base_work(&bases, "setup").await?;
                match self.find_base(&bases, origin).await? {
                    Some(base) => base,
                    None => self.make_base(&bases, origin).await?,
                }
            }
        };
        Ok(Some(last.insert((origin.commit, Arc::new(base))).1.clone()))
    }

    /// Finds a usable base. A base of an earlier commit is used for as long as its build caches can be.
    async fn find_base(&self, bases: &ProjectBases, origin: &Origin) -> Result<Option<PreparedBase>, Failure> {
        for (folder, record) in bases.list() {
            let Ok(commit) = git::oid(&record.commit) else { continue };
            if !origin.clone.has(commit).await? || !origin.clone.holds(origin.commit, commit).await? {
                continue;
            }
            let changed = origin.clone.changed_paths(commit, origin.commit).await?;
            if Reuse::decide(&changed, &self.lease.setup, &self.lease.setup_when, None).build_caches {
                match bases.open(folder).await {
                    Some(base) => return Ok(Some(base)),
                    None => self.log.warn("a prepared base on this worker is damaged, and is made anew"),
                }
            }
        }
        Ok(None)
    }

    async fn make_base(&self, bases: &ProjectBases, origin: &Origin) -> Result<PreparedBase, Failure> {
        let mut workspace = self.temporary_workspace(origin).await?;
        (workspace.is_of_base, workspace.learns_hosts) = (true, true.into());
        let mut record = SetupRecord {
            commit: origin.commit.to_string(),
            source_time: SystemTime::now() - AGE_OF_SOURCES,
            generated: Vec::new(),
            git_settings: None,
            edits_sources: false,
            reads: None,
            folders: Vec::new(),
        };
        if self.has_setup() {
            self.log.write(&format!("Preparing the base at {:.12}, for this task and later ones", origin.commit));
            self.reset(&workspace, &TreePosition::clean(origin.commit, origin.commit)).await?;
            workspace.date_sources(record.source_time, &[]).await?;
            if let Some((folder, _)) = bases.list().into_iter().next()
                && let Some(older) = bases.open(folder).await
            {
                workspace.copy_from(&older, Reuse::NOTHING, &[]).await?;
            }
            let (failed, reads) =
                workspace.watch_reads(record.source_time, self.run_setup_commands(&workspace)).await?;
            if let Some(run) = failed? {
                return Err(workspace.remove().await.map(|()| setup::fails_on_base(&run))?);
            }
            (record.generated, record.reads) = (workspace.worktree.keep_generated().await?, reads);
            record.folders = workspace.worktree.kept_folders();
            record.git_settings = fs::read_to_string(workspace.worktree.kept_settings()).ok();
            record.edits_sources = workspace.worktree.has_edits().await?;
        }
        Ok(bases.add(workspace, record).await?)
    }
}
