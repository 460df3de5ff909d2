//! Brings the schema up to date.

use diesel::{migration::MigrationSource, pg::Pg};
use diesel_async::{AsyncConnection, AsyncMigrationHarness, AsyncPgConnection, SimpleAsyncConnection};
use diesel_migrations::{EmbeddedMigrations, MigrationHarness, embed_migrations};

const MIGRATIONS: EmbeddedMigrations = embed_migrations!("server/store/migrations");
/// "drover" in ASCII.
const MIGRATION_LOCK: i64 = 0x6472_6f76_6572;

/// Runs all migrations in one transaction. The lock ends with the transaction, so it also works behind a transaction
/// pooler.
pub(super) async fn run(mut connection: AsyncPgConnection) -> Result<(), Box<dyn std::error::Error + Send + Sync>> {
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
