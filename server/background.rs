//! Builds a replica's parts, and lists its background loops.

use std::time::Duration;

use crate::server::{
    api::Api,
    dispatch::{DrainRelay, QueueScan, Renewals, WorkerSync},
    metrics::FoldTotals,
    outbox::Outbox,
    projects::ProjectRefresh,
    runtime::{self, Announcer, Loop, Runtime},
    services::Services,
    store::{DatabaseUrl, Store},
    timers::{Cleanup, Expiry, Retention, Schedules, Waits},
};

/// A replica whose loops have not started. The server starts them all, and a test runs one pass at a time.
pub struct Background {
    api: Api,
    loops: Vec<Box<dyn Loop>>,
    replica: u32,
}

impl Background {
    pub async fn open(database_url: &str, lease: Duration, retention: Retention) -> anyhow::Result<Self> {
        Ok(Self::on(Store::open(DatabaseUrl::parse(database_url)?, lease).await?, lease, retention))
    }

    pub(super) fn on(store: Store, lease: Duration, retention: Retention) -> Self {
        let (services, replica) = (Services::start(store.clone(), lease), rand::random());
        let (api, projects, wakeups) =
            (Api::new(services.clone()), services.projects.clone(), &services.runtime.wakeups);
        let loops: Vec<Box<dyn Loop>> = vec![
            Box::new(Announcer { store: store.clone(), wakeups: wakeups.clone(), replica }),
            Box::new(ProjectRefresh { projects, store: store.clone(), wakeups: wakeups.clone(), versions: [].into() }),
            Box::new(QueueScan(services.clone())),
            Box::new(Renewals(services.clone())),
            Box::new(WorkerSync::new(services.clone())),
            Box::new(DrainRelay(services.clone())),
            Box::new(Expiry::new(services.clone())),
            Box::new(Outbox::new(services.clone())),
            Box::new(Waits(services.clone())),
            Box::new(Schedules(services.clone())),
            Box::new(Cleanup(services.clone(), retention)),
            Box::new(FoldTotals(store)),
            Box::new(api.callers.clone()),
            Box::new(api.audit.clone()),
            Box::new(api.logs.clone()),
        ];
        Self { api, loops, replica }
    }

    /// Runs one pass of the loop with this name, such as "retention".
    pub async fn tick(&mut self, name: &str) -> anyhow::Result<()> {
        let named = self.loops.iter_mut().find(|it| it.topic().to_string() == name);
        named.ok_or_else(|| anyhow::anyhow!("there is no loop named {name}"))?.tick().await?;
        Ok(())
    }

    pub(super) fn start(self) -> (Api, Runtime) {
        let Services { store, runtime, lease, .. } = self.api.services.clone();
        runtime.spawn_essential("listener", runtime::listen(store, runtime.wakeups.clone(), self.replica, lease));
        self.loops.into_iter().for_each(|work| runtime.supervise(work));
        (self.api, runtime)
    }
}
