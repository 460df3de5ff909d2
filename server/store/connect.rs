//! Opens the database and brings its schema up to date.

use diesel::{migration::MigrationSource, pg::Pg};
use diesel_async::{
    AsyncConnection, AsyncMigrationHarness, AsyncPgConnection, SimpleAsyncConnection,
    pooled_connection::{AsyncDieselConnectionManager, ManagerConfig, RecyclingMethod, deadpool::Pool},
};
use diesel_migrations::{EmbeddedMigrations, MigrationHarness, embed_migrations};
use futures_util::FutureExt;

use super::{DatabaseUrl, Result, Store, StoreError};

const MIGRATIONS: EmbeddedMigrations = embed_migrations!("server/store/migrations");
/// "drover" in ASCII.
const MIGRATION_LOCK: i64 = 0x6472_6f76_6572;
const CONNECTIONS: usize = 10;
const RESERVED_CONNECTIONS: usize = 6;

impl Store {
    pub async fn open(url: &DatabaseUrl) -> Result<Self> {
        let connection = url.connect().await.map_err(|error| {
            StoreError::Unavailable(format!(
                "cannot connect to {url}: {error}; check --database-url, and that Postgres runs"
            ))
        })?;
        migrate(connection).await.map_err(|error| StoreError::Refused(format!("cannot migrate: {error}")))?;

        Ok(Self { pool: pool(url, CONNECTIONS)?, reserve: pool(url, RESERVED_CONNECTIONS)? })
    }
}

fn pool(url: &DatabaseUrl, size: usize) -> Result<Pool<AsyncPgConnection>> {
    let mut config = ManagerConfig::default();
    config.recycling_method = RecyclingMethod::Fast;
    let url = url.clone();
    config.custom_setup = Box::new(move |_| {
        let url = url.clone();
        async move { url.connect().await }.boxed()
    });
    let pool = Pool::builder(AsyncDieselConnectionManager::new_with_config("", config)).max_size(size);
    pool.build().map_err(|error| StoreError::Refused(error.to_string()))
}

/// All in one transaction: its lock ends with it, which also holds behind a transaction pooler.
async fn migrate(mut connection: AsyncPgConnection) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
    use diesel_async::TransactionManager;
    type Transactions = <AsyncPgConnection as AsyncConnection>::TransactionManager;

    Transactions::begin_transaction(&mut connection).await?;
    connection.batch_execute(&format!("SELECT pg_advisory_xact_lock({MIGRATION_LOCK})")).await?;
    let mut harness = AsyncMigrationHarness::new(connection);
    let known = MigrationSource::<Pg>::migrations(&MIGRATIONS)?;
    let applied = harness.applied_migrations()?;
    if let Some(newer) = applied.iter().find(|version| known.iter().all(|ours| ours.name().version() != **version)) {
        return Err(format!("a newer release has migrated this database (to {newer}); upgrade drover-server").into());
    }
    drop(known);
    harness.run_pending_migrations(MIGRATIONS)?;
    Ok(Transactions::commit_transaction(&mut harness.into_inner()).await?)
}
