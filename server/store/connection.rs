//! Runs queries. Every call has a name, a deadline and a metric, and a connection that may be broken is never reused.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering},
    },
    time::{Duration, Instant},
};

use diesel::{
    QueryResult,
    deserialize::FromSqlRow,
    expression::QueryMetadata,
    pg::Pg,
    query_builder::{AsQuery, QueryFragment, QueryId},
    query_dsl::CompatibleType,
    result::Error::DeserializationError,
};
use diesel_async::{
    AsyncConnectionCore, AsyncPgConnection, SimpleAsyncConnection,
    pooled_connection::{
        AsyncDieselConnectionManager, ManagerConfig, RecyclingMethod,
        deadpool::{Object, Pool},
    },
};
use drover::lock;
use futures_util::{FutureExt, TryStreamExt, future::BoxFuture};
use tokio::time::timeout;

use super::{CallMetrics, DatabaseUrl, Result, StoreError};

const CONNECTIONS: usize = 10;
const RESERVED_CONNECTIONS: usize = 6;
const SHORTEST_DEADLINE: Duration = Duration::from_secs(3);
const USUAL_DEADLINE: Duration = Duration::from_secs(10);
const LONGEST_DEADLINE: Duration = Duration::from_mins(1);

/// The connections of one replica.
pub(super) struct Pools {
    pub url: DatabaseUrl,
    pub metrics: CallMetrics,
    shared: Pool<AsyncPgConnection>,
    /// Only heartbeats and the engine use these, so that no flood of logs or reads can hold up a lease.
    reserved: Pool<AsyncPgConnection>,
    base_deadline: Duration,
    /// The deadline doubles with each timeout, so that a database which is only slow can still be used.
    deadline: Mutex<Duration>,
}

impl Pools {
    /// The deadline is a third of `lease`, within bounds, so that a silent connection is replaced before a lease ends.
    pub fn new(url: DatabaseUrl, lease: Duration) -> Result<Arc<Self>> {
        let (shared, reserved) = (pool(&url, CONNECTIONS)?, pool(&url, RESERVED_CONNECTIONS)?);
        let base_deadline = (lease / 3).clamp(SHORTEST_DEADLINE, USUAL_DEADLINE);
        let (metrics, deadline) = (CallMetrics::default(), Mutex::new(base_deadline));
        Ok(Arc::new(Self { url, metrics, shared, reserved, base_deadline, deadline }))
    }

    fn deadline(&self) -> Duration {
        *lock(&self.deadline)
    }

    fn change_deadline(&self, change: impl FnOnce(Duration) -> Duration) {
        let mut deadline = lock(&self.deadline);
        *deadline = change(*deadline).clamp(self.base_deadline, LONGEST_DEADLINE);
    }

    /// Call this when one connection is silent or read-only, since the others probably are too.
    pub fn drop_idle_connections(&self) {
        [&self.shared, &self.reserved].into_iter().for_each(|pool| drop(pool.retain(|_, _| false)));
    }

    pub async fn connection(self: &Arc<Self>, is_reserved: bool) -> Result<Connection> {
        let (pool, started) = (if is_reserved { &self.reserved } else { &self.shared }, Instant::now());
        // The wait may be for a connection whose call is about to pass its own deadline.
        let limit = 2 * self.deadline();
        let pooled = match timeout(limit, pool.get()).await {
            Ok(pooled) => pooled.map_err(|error| StoreError::Unavailable(drover::client::root_cause(&error))),
            Err(_) => Err(StoreError::no_answer(limit)),
        };
        self.metrics.record("get_connection", started.elapsed(), pooled.is_ok());
        Ok(Connection { pooled: Some(pooled?), pools: self.clone(), in_transaction: false, unfinished: 0.into() })
    }
}

fn pool(url: &DatabaseUrl, size: usize) -> Result<Pool<AsyncPgConnection>> {
    let (mut config, url) = (ManagerConfig::default(), url.clone());
    config.recycling_method = RecyclingMethod::Fast;
    config.custom_setup = Box::new(move |_| {
        let url = url.clone();
        async move { url.connect().await }.boxed()
    });
    let pool = Pool::builder(AsyncDieselConnectionManager::new_with_config("", config)).max_size(size);
    pool.build().map_err(|error| StoreError::Refused(error.to_string()))
}

/// A connection from a pool. It returns to the pool only if no call and no transaction is left open on it.
pub(super) struct Connection {
    pooled: Option<Object<AsyncPgConnection>>,
    pools: Arc<Pools>,
    pub in_transaction: bool,
    /// How many calls are under way, were abandoned, or have shown that the connection is unusable.
    unfinished: AtomicUsize,
}

impl Connection {
    fn raw(&self) -> &AsyncPgConnection {
        self.pooled.as_ref().expect("only drop takes the connection")
    }

    pub fn call(&self, name: &'static str) -> Call<'_> {
        Call { name, target: Target::Connection(self) }
    }

    /// Runs statements that bind no values. They need no preparing, so they are sent when the future is first polled.
    pub async fn run_text(&self, name: &'static str, sql: &str) -> Result<()> {
        self.watch(name, self.pools.deadline(), async { self.raw().batch_execute(sql).await }.boxed()).await
    }

    async fn watch<T>(
        &self,
        name: &'static str,
        deadline: Duration,
        query: BoxFuture<'_, QueryResult<T>>,
    ) -> Result<T> {
        let (pools, started) = (&self.pools, Instant::now());
        self.unfinished.fetch_add(1, Ordering::Relaxed);
        let outcome = timeout(deadline, query).await;
        pools.metrics.record(name, started.elapsed(), matches!(outcome, Ok(Ok(_))));
        match &outcome {
            Err(_) => {
                pools.change_deadline(|current| current.max(2 * deadline));
                pools.drop_idle_connections();
            }
            Ok(Err(error)) if super::error::is_read_only(error) => pools.drop_idle_connections(),
            Ok(_) => {
                self.unfinished.fetch_sub(1, Ordering::Relaxed);
                if started.elapsed() < pools.base_deadline / 10 {
                    pools.change_deadline(|current| current / 2);
                }
            }
        }
        Ok(outcome.map_err(|_| StoreError::no_answer(deadline))??)
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let is_busy = *self.unfinished.get_mut() > 0;
        let Some(connection) = self.pooled.take().filter(|_| is_busy || self.in_transaction).map(Object::take) else {
            return;
        };
        // Postgres does not notice a closed connection while its query waits for a lock, so the query is cancelled.
        if is_busy && let Ok(runtime) = tokio::runtime::Handle::try_current() {
            let url = self.pools.url.clone();
            runtime.spawn(async move { url.cancel(connection).await });
        }
    }
}

/// Where a query runs, and its name in the metrics.
#[derive(Clone, Copy)]
pub(super) struct Call<'a> {
    pub name: &'static str,
    pub target: Target<'a>,
}

#[derive(Clone, Copy)]
pub(super) enum Target<'a> {
    Shared(&'a Arc<Pools>),
    /// The shared pool, for a query whose time grows with the stored history. It has the longest deadline.
    Long(&'a Arc<Pools>),
    Reserved(&'a Arc<Pools>),
    Connection(&'a Connection),
}

impl Call<'_> {
    async fn run<T>(self, query: Box<dyn Runnable<T> + '_>) -> Result<T> {
        let own;
        let connection = match self.target {
            Target::Connection(connection) => connection,
            Target::Shared(pools) | Target::Long(pools) | Target::Reserved(pools) => {
                own = pools.connection(matches!(self.target, Target::Reserved(_))).await?;
                &own
            }
        };
        let deadline = if let Target::Long(_) = self.target { LONGEST_DEADLINE } else { connection.pools.deadline() };
        connection.watch(self.name, deadline, query.start(connection.raw())).await
    }
}

/// The only way to run a query.
pub(super) trait Query: Sized + Send {
    /// Reads the whole reply, because a write may not be committed yet when its first row arrives.
    fn rows<'a, Row: Send + 'static>(self, call: Call<'a>) -> BoxFuture<'a, Result<Vec<Row>>>
    where
        Rows<Self>: Runnable<Vec<Row>> + 'a,
    {
        call.run(Box::new(Rows(self))).boxed()
    }

    /// Runs a query that gives at most one row.
    fn row<'a, Row: Send + 'static>(self, call: Call<'a>) -> BoxFuture<'a, Result<Option<Row>>>
    where
        Rows<Self>: Runnable<Vec<Row>> + 'a,
    {
        self.rows(call).map(|rows| Ok(rows?.pop())).boxed()
    }

    /// Returns how many rows were written.
    fn run<'a>(self, call: Call<'a>) -> BoxFuture<'a, Result<usize>>
    where
        Count<Self>: Runnable<usize> + 'a,
    {
        call.run(Box::new(Count(self))).boxed()
    }
}

impl<Q: Send> Query for Q {}

/// Hides a query's type, so that the code around it is compiled once for each type of result.
pub(super) trait Runnable<T>: Send {
    fn start<'c>(self: Box<Self>, connection: &'c AsyncPgConnection) -> BoxFuture<'c, QueryResult<T>>
    where
        Self: 'c;
}

pub(super) struct Rows<Q>(Q);
pub(super) struct Count<Q>(Q);

impl<Q, Row, SqlType> Runnable<Vec<Row>> for Rows<Q>
where
    Q: AsQuery<Query: QueryFragment<Pg> + QueryId, SqlType: CompatibleType<Row, Pg, SqlType = SqlType>> + Send,
    Row: FromSqlRow<SqlType, Pg> + Send + 'static,
    Pg: QueryMetadata<Q::SqlType>,
{
    fn start<'c>(self: Box<Self>, mut connection: &'c AsyncPgConnection) -> BoxFuture<'c, QueryResult<Vec<Row>>>
    where
        Self: 'c,
    {
        let reply = AsyncConnectionCore::load(&mut connection, self.0);
        Box::pin(async move {
            let (mut reply, mut rows) = (reply.await?, Vec::new());
            while let Some(row) = reply.try_next().await? {
                rows.push(Row::build_from_row(&row).map_err(DeserializationError)?);
            }
            Ok(rows)
        })
    }
}

impl<Q: QueryFragment<Pg> + QueryId + Send> Runnable<usize> for Count<Q> {
    fn start<'c>(self: Box<Self>, mut connection: &'c AsyncPgConnection) -> BoxFuture<'c, QueryResult<usize>>
    where
        Self: 'c,
    {
        AsyncConnectionCore::execute_returning_count(&mut connection, self.0)
    }
}
