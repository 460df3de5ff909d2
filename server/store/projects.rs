//! Projects, as their admins set them.

use diesel::{
    dsl::now,
    prelude::*,
    sql_types::{Array, BigInt, Text},
};
use jiff::Timestamp;

use super::{Query, Result, Store, StoreError, schema::projects, statement::Statement};

use crate::server::model::TaskId;

#[derive(Clone, Debug, Queryable)]
pub struct ProjectRecord {
    pub name: String,
    pub repo: String,
    pub settings: String,
    pub paused: bool,
    pub version: i64,
    pub create_time: Timestamp,
    pub update_time: Timestamp,
    pub learned_hosts: Vec<String>,
    pub is_removed: bool,
    pub follows_settings: bool,
}

/// The values to set. The others stay as they are.
#[derive(AsChangeset, Default)]
#[diesel(table_name = projects)]
pub struct ProjectChange<'a> {
    pub repo: Option<&'a str>,
    pub settings: Option<&'a str>,
    pub paused: Option<bool>,
    pub follows_settings: Option<bool>,
}

impl Store {
    /// Creates the project and returns it. If the name is taken, returns the existing project unchanged. A project
    /// that was removed begins anew, and has its old tasks.
    pub async fn create_project(&self, name: &str, repo: &str, settings: &str) -> Result<ProjectRecord> {
        let call = self.call("create_project");
        let row = (projects::name.eq(name), projects::repo.eq(repo), projects::settings.eq(settings));
        diesel::insert_into(projects::table).values(row).on_conflict_do_nothing().run(call).await?;
        let revive = Statement::<()>::new(
            "UPDATE projects SET repo = ?, settings = ?, is_removed = false, paused = false, follows_settings = false,
                learned_hosts = '{}', version = version + 1, create_time = now(), update_time = now()
             WHERE name = ? AND is_removed",
        );
        revive.bind::<Text, _>(repo).bind::<Text, _>(settings).bind::<Text, _>(name).run(call).await?;
        projects::table.find(name).row(call).await?.ok_or_else(|| StoreError::Refused("the project is gone".into()))
    }

    /// Returns `None` if there is no such project, or if `version` is given and the project has another.
    pub async fn update_project(
        &self,
        name: &str,
        change: ProjectChange<'_>,
        version: Option<i64>,
    ) -> Result<Option<ProjectRecord>> {
        let has_version = projects::version.between(version.unwrap_or(0), version.unwrap_or(i64::MAX));
        let project = projects::table.find(name).filter(has_version.and(projects::is_removed.eq(false)));
        let changes = (change, projects::version.eq(projects::version + 1), projects::update_time.eq(now));
        Ok(diesel::update(project).set(changes).rows(self.call("update_project")).await?.pop())
    }

    /// Removes the project and its schedules, unless one of its tasks has not ended.
    pub async fn remove_project(&self, name: &str) -> Result<()> {
        let remove = Statement::<()>::new(
            "WITH removed AS (
                UPDATE projects SET is_removed = true, version = version + 1, update_time = now()
                WHERE name = ? AND NOT EXISTS (SELECT FROM tasks WHERE project = name AND end_time IS NULL)
                RETURNING name)
             DELETE FROM schedules WHERE project IN (SELECT name FROM removed)",
        );
        remove.bind::<Text, _>(name).run(self.long_call("remove_project")).await?;
        Ok(())
    }

    /// Adds to the hosts of the project that has this task.
    pub async fn add_learned_hosts(&self, task: TaskId, hosts: &[String]) -> Result<()> {
        let update = Statement::<()>::new(
            "WITH new AS (SELECT project, ? AS hosts FROM tasks WHERE id = ?)
             UPDATE projects SET learned_hosts = ARRAY(SELECT DISTINCT unnest(learned_hosts || hosts) ORDER BY 1 LIMIT ?)
             FROM new WHERE name = project AND NOT learned_hosts @> hosts",
        );
        let update = update.bind::<Array<Text>, _>(hosts).bind::<BigInt, _>(task.0);
        update.bind::<BigInt, _>(drover::limits::HOSTS as i64).run(self.call("add_learned_hosts")).await?;
        Ok(())
    }

    pub async fn project(&self, name: &str) -> Result<Option<ProjectRecord>> {
        projects::table.find(name).row(self.call("project")).await
    }

    /// Lists the projects in `names`, or all projects if it is empty.
    pub async fn projects(&self, names: &[String], after: &str, limit: i64) -> Result<Vec<ProjectRecord>> {
        let mut query = projects::table
            .filter(projects::name.gt(after).and(projects::is_removed.eq(false)))
            .order(projects::name)
            .limit(limit)
            .into_boxed();
        if !names.is_empty() {
            query = query.filter(projects::name.eq_any(names));
        }
        query.rows(self.call("projects")).await
    }

    pub async fn project_versions(&self) -> Result<Vec<(String, i64)>> {
        projects::table.select((projects::name, projects::version)).rows(self.call("project_versions")).await
    }
}
