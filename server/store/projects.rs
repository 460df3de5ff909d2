//! Projects, as their admins set them.

use diesel::{
    dsl::now,
    prelude::*,
    sql_types::{Array, BigInt, Text},
};
use diesel_async::RunQueryDsl;
use jiff::Timestamp;

use super::{Result, Store, schema::projects};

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
    /// Returns the project of that name, which is an older one if there was one.
    pub async fn create_project(&self, name: &str, repo: &str, settings: &str) -> Result<ProjectRecord> {
        let mut connection = self.connection().await?;
        let row = (projects::name.eq(name), projects::repo.eq(repo), projects::settings.eq(settings));
        diesel::insert_into(projects::table).values(row).on_conflict_do_nothing().execute(&mut connection).await?;
        Ok(projects::table.find(name).first(&mut connection).await?)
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
        Ok(query.load(&mut self.connection().await?).await?.pop())
    }

    /// Adds to the hosts of the project that has this task.
    pub async fn add_learned_hosts(&self, task: i64, hosts: &[String]) -> Result<()> {
        let update = diesel::sql_query(
            "UPDATE projects SET learned_hosts = ARRAY(SELECT DISTINCT unnest(learned_hosts || $2) ORDER BY 1 LIMIT $3)
             WHERE name = (SELECT project FROM tasks WHERE id = $1) AND NOT learned_hosts @> $2",
        );
        let update = update.bind::<BigInt, _>(task).bind::<Array<Text>, _>(hosts);
        update.bind::<BigInt, _>(drover::limits::HOSTS as i64).execute(&mut self.connection().await?).await?;
        Ok(())
    }

    pub async fn project(&self, name: &str) -> Result<Option<ProjectRecord>> {
        Ok(projects::table.find(name).first(&mut self.connection().await?).await.optional()?)
    }

    /// Those of `names`, where none means all.
    pub async fn projects(&self, names: &[String], after: &str, limit: i64) -> Result<Vec<ProjectRecord>> {
        let mut query =
            projects::table.filter(projects::name.gt(after)).order(projects::name).limit(limit).into_boxed();
        if !names.is_empty() {
            query = query.filter(projects::name.eq_any(names));
        }
        Ok(query.load(&mut self.connection().await?).await?)
    }

    pub async fn project_versions(&self) -> Result<Vec<(String, i64)>> {
        Ok(projects::table.select((projects::name, projects::version)).load(&mut self.connection().await?).await?)
    }
}
