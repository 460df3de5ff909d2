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
}

impl Store {
    /// Creates the project and returns it. If the name is taken, returns the existing project unchanged.
    pub async fn create_project(&self, name: &str, repo: &str, settings: &str) -> Result<ProjectRecord> {
        let call = self.call("create_project");
        let row = (projects::name.eq(name), projects::repo.eq(repo), projects::settings.eq(settings));
        diesel::insert_into(projects::table).values(row).on_conflict_do_nothing().run(call).await?;
        projects::table.find(name).row(call).await?.ok_or_else(|| StoreError::Refused("the project is gone".into()))
    }

    /// Sets the values that are given.
    pub async fn update_project(
        &self,
        name: &str,
        repo: Option<&str>,
        settings: Option<&str>,
        paused: Option<bool>,
    ) -> Result<Option<ProjectRecord>> {
        let changes = (
            repo.map(|repo| projects::repo.eq(repo)),
            settings.map(|settings| projects::settings.eq(settings)),
            paused.map(|paused| projects::paused.eq(paused)),
            projects::version.eq(projects::version + 1),
            projects::update_time.eq(now),
        );
        let query = diesel::update(projects::table.find(name)).set(changes);
        Ok(query.rows(self.call("update_project")).await?.pop())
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
        let mut query =
            projects::table.filter(projects::name.gt(after)).order(projects::name).limit(limit).into_boxed();
        if !names.is_empty() {
            query = query.filter(projects::name.eq_any(names));
        }
        query.rows(self.call("projects")).await
    }

    pub async fn project_versions(&self) -> Result<Vec<(String, i64)>> {
        projects::table.select((projects::name, projects::version)).rows(self.call("project_versions")).await
    }
}
