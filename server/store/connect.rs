//! Opens the database and brings its schema up to date.

use std::{fmt, str::FromStr, time::Duration};

use diesel::{ConnectionError, ConnectionResult, migration::MigrationSource, pg::Pg};
use diesel_async::{
    AsyncConnection, AsyncMigrationHarness, AsyncPgConnection, SimpleAsyncConnection,
    pooled_connection::{AsyncDieselConnectionManager, ManagerConfig, RecyclingMethod, deadpool::Pool},
};
use diesel_migrations::{EmbeddedMigrations, MigrationHarness, embed_migrations};
use drover::client::root_cause;
use futures_util::FutureExt;
use tokio_postgres::{Config, NoTls, config::Host};

use super::{Result, Store, StoreError};

const MIGRATIONS: EmbeddedMigrations = embed_migrations!("server/store/migrations");
/// "drover" in ASCII.
const MIGRATION_LOCK: i64 = 0x6472_6f76_6572;
const CONNECTIONS: usize = 16;
const PATIENCE: Duration = Duration::from_secs(5);

/// Where the database is. It prints without its password.
#[derive(Clone)]
pub struct DatabaseUrl(Config);

impl FromStr for DatabaseUrl {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut config: Config = text.parse().map_err(|error| {
            format!(
                "the database URL is invalid ({}); write it like postgres://user:password@host/name",
                root_cause(&error)
            )
        })?;
        // Without these, a link that is cut in silence would hang its query for hours.
        config.connect_timeout(PATIENCE).keepalives_idle(PATIENCE).keepalives_interval(PATIENCE);
        config.tcp_user_timeout(3 * PATIENCE).application_name("drover");
        Ok(Self(config))
    }
}

impl fmt::Display for DatabaseUrl {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.0.get_hosts().first() {
            Some(Host::Tcp(name)) => write!(f, "{name}:{}", self.0.get_ports().first().unwrap_or(&5432)),
            Some(Host::Unix(folder)) => write!(f, "{}", folder.display()),
            None => f.write_str("no host"),
        }
    }
}

impl DatabaseUrl {
    pub(super) async fn connect(&self) -> ConnectionResult<AsyncPgConnection> {
        let refused = |cause: String| ConnectionError::BadConnection(cause);
        let connecting = tokio::time::timeout(2 * PATIENCE, self.0.connect(NoTls));
        let connected = connecting.await.map_err(|_| refused("it does not answer".into()))?;
        let (client, connection) = connected.map_err(|error| refused(root_cause(&error)))?;
        AsyncPgConnection::try_from_client_and_connection(client, connection).await
    }
}

impl Store {
    pub async fn open(url: &DatabaseUrl) -> Result<Self> {
        let connection = url.connect().await.map_err(|error| {
            StoreError::Unavailable(format!(
                "cannot connect to {url}: {error}; check --database-url, and that Postgres runs"
            ))
        })?;
        migrate(connection).await.map_err(|error| StoreError::Refused(format!("cannot migrate: {error}")))?;

        let mut config = ManagerConfig::default();
        config.recycling_method = RecyclingMethod::Fast;
        let url = url.clone();
        config.custom_setup = Box::new(move |_| {
            let url = url.clone();
            async move { url.connect().await }.boxed()
        });
        let pool = Pool::builder(AsyncDieselConnectionManager::new_with_config("", config)).max_size(CONNECTIONS);
        Ok(Self { pool: pool.build().map_err(|error| StoreError::Refused(error.to_string()))? })
    }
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
