//! Carries messages between replicas with Postgres' `NOTIFY` and `LISTEN`.

use std::time::Duration;

use diesel::sql_types::{Array, Text};
use diesel_async::{AsyncPgConnection, SimpleAsyncConnection};
use futures_util::{StreamExt, pin_mut};
use tokio::time::timeout;

use super::{Query, Result, Store, StoreError, statement::Statement};

const CHANNEL: &str = "drover";
/// How long the listener waits for an answer, or for its own ping.
const REPLY_LIMIT: Duration = Duration::from_secs(3);

/// A connection on which notifications are known to arrive.
pub struct Listener {
    connection: AsyncPgConnection,
    /// A channel that only this connection listens to.
    ping_channel: String,
}

impl Store {
    /// Sends each message to every replica that listens. A message may have 8,000 bytes.
    pub async fn broadcast(&self, messages: &[String]) -> Result<()> {
        self.notify(CHANNEL, messages).await
    }

    /// Notifies in a separate transaction, because commits that notify wait for one another.
    async fn notify(&self, channel: &str, messages: &[String]) -> Result<()> {
        let query = Statement::<()>::new(
            "SELECT set_config('synchronous_commit', 'off', true), pg_notify(?, message) FROM unnest(?) message",
        );
        query.bind::<Text, _>(channel).bind::<Array<Text>, _>(messages).run(self.call("notify")).await.map(drop)
    }

    /// Returns `None` if notifications do not arrive, as behind a pooler in transaction mode.
    pub async fn listen(&self) -> Result<Option<Listener>> {
        let connection = self.pools.url.connect().await.map_err(|error| StoreError::Unavailable(error.to_string()))?;
        let mut listener = Listener { connection, ping_channel: format!("drover_{:x}", rand::random::<u64>()) };
        // A pooler would leave the subscription on a shared connection, so the listener subscribes to the real channel
        // only after a ping has arrived.
        listener.subscribe(&listener.ping_channel.clone()).await?;
        if !self.ping(&mut listener, |_| {}).await? {
            return Ok(None);
        }
        listener.subscribe(CHANNEL).await?;
        Ok(Some(listener))
    }

    /// Passes messages to `receive` until the connection fails. A ping every `interval` detects a silent connection.
    pub async fn receive(&self, mut listener: Listener, interval: Duration, receive: impl Fn(&str)) {
        while timeout(interval, listener.until_ping(&receive)).await != Ok(false) {
            if !self.ping(&mut listener, &receive).await.unwrap_or(false) {
                break;
            }
        }
        self.pools.drop_idle_connections();
    }

    async fn ping(&self, listener: &mut Listener, receive: impl Fn(&str)) -> Result<bool> {
        self.notify(&listener.ping_channel, &[String::new()]).await?;
        Ok(timeout(REPLY_LIMIT, listener.until_ping(receive)).await == Ok(true))
    }
}

impl Listener {
    async fn subscribe(&mut self, channel: &str) -> Result<()> {
        let reply = timeout(REPLY_LIMIT, self.connection.batch_execute(&format!("LISTEN {channel}"))).await;
        Ok(reply.map_err(|_| StoreError::no_answer(REPLY_LIMIT))??)
    }

    /// Returns true when a ping arrives, and false when the connection has ended.
    async fn until_ping(&mut self, receive: impl Fn(&str)) -> bool {
        let notifications = self.connection.notifications_stream();
        pin_mut!(notifications);
        while let Some(Ok(notification)) = notifications.next().await {
            if notification.channel != CHANNEL {
                return true;
            }
            receive(&notification.payload);
        }
        false
    }
}
