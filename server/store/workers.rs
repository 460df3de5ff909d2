//! The fleet, as every replica sees it.

use std::{collections::HashSet, time::Duration};

use diesel::{
    prelude::*,
    sql_types::{Array, BigInt, Binary, Bool, Double, Text, Timestamptz},
};
use drover::{convert, v1};
use jiff::Timestamp;
use prost::Message;

use super::{
    Query, Result, Store, if_readable,
    schema::workers,
    statement::{Statement, column},
};
use crate::server::model::JobRef;

/// A worker on one stream.
#[derive(Clone, Debug)]
pub struct Registration {
    pub session: i64,
    pub worker: v1::Worker,
}

/// A worker's description, and the jobs that it says it holds.
pub struct Heartbeat {
    pub from: Registration,
    pub jobs: Vec<JobRef>,
}

impl Store {
    /// Returns false if another instance has the name and was heard from within `lease`.
    /// A request to drain concerns one process, so a new process does not inherit it.
    pub async fn register_worker(
        &self,
        registration: &Registration,
        hello: &v1::Hello,
        lease: Duration,
    ) -> Result<bool> {
        let query = Statement::<()>::new(
            "INSERT INTO workers (name, instance, process, session, description) VALUES (?, ?, ?, ?, ?)
             ON CONFLICT (name) DO UPDATE SET (instance, process, session, description, seen_time, drain)
                = (excluded.instance, excluded.process, excluded.session, excluded.description, now(),
                    CASE WHEN (workers.instance, workers.process) = (excluded.instance, excluded.process) THEN workers.drain END)
             WHERE workers.instance = excluded.instance OR workers.session IS NULL
                OR workers.seen_time < now() - make_interval(secs => ?)",
        )
        .bind::<Text, _>(&registration.worker.name)
        .bind::<Text, _>(&hello.instance)
        .bind::<Text, _>(&hello.process)
        .bind::<BigInt, _>(registration.session)
        .bind::<Binary, _>(registration.worker.encode_to_vec())
        .bind::<Double, _>(lease.as_secs_f64());
        Ok(query.run(self.call("register_worker")).await? == 1)
    }

    /// Writes one row for each worker, which renews the jobs that its heartbeat names. Returns the names of the workers
    /// whose rows were written. A row that is locked, or that no longer names the heartbeat's session, is skipped.
    pub async fn note_heartbeats(&self, beats: &[Heartbeat]) -> Result<HashSet<String>> {
        // An array's rows must have equal lengths, so each worker's keys travel as the text of an array.
        let keys = |beat: &Heartbeat| format!("{{{}}}", column(&beat.jobs, |job| job.id.key.to_string()).join(","));
        let query = Statement::<Text>::new(
            "UPDATE workers SET description = beat.description, job_keys = beat.keys::bigint[], seen_time = now(),
                drain = CASE WHEN NOT beat.draining THEN drain END
             FROM unnest(?, ?, ?, ?, ?) AS beat (name, session, description, keys, draining), LATERAL (
                SELECT name FROM workers WHERE (name, session) = (beat.name, beat.session)
                FOR NO KEY UPDATE SKIP LOCKED) free
             WHERE workers.name = free.name RETURNING workers.name",
        )
        .bind::<Array<Text>, _>(column(beats, |beat| &beat.from.worker.name))
        .bind::<Array<BigInt>, _>(column(beats, |beat| beat.from.session))
        .bind::<Array<Binary>, _>(column(beats, |beat| beat.from.worker.encode_to_vec()))
        .bind::<Array<Text>, _>(column(beats, keys))
        .bind::<Array<Bool>, _>(column(beats, |beat| beat.from.worker.state() == v1::WorkerState::Draining));
        Ok(query.rows::<String>(self.reserved_call("note_heartbeats")).await?.into_iter().collect())
    }

    /// Ends the worker's session. If the worker was draining, the drain request is fulfilled and is cleared too.
    pub async fn unregister_worker(&self, name: &str, session: i64, was_draining: bool) -> Result<()> {
        let changes = (workers::session.eq(None::<i64>), was_draining.then(|| workers::drain.eq(None::<Vec<u8>>)));
        let query = diesel::update(workers::table.find(name).filter(workers::session.eq(session))).set(changes);
        query.run(self.call("unregister_worker")).await?;
        Ok(())
    }

    /// Lists workers in name order, starting at `from`. A worker that was not heard from within `lease` is offline.
    pub async fn workers(&self, from: &str, limit: i64, lease: Duration) -> Result<Vec<v1::Worker>> {
        let query = Statement::<(Binary, Timestamptz, Bool, Bool)>::new(
            "SELECT description, seen_time, session IS NOT NULL AND seen_time > now() - make_interval(secs => ?), drain IS NOT NULL
             FROM workers WHERE name >= ? ORDER BY name LIMIT ?",
        )
        .bind::<Double, _>(lease.as_secs_f64())
        .bind::<Text, _>(from)
        .bind::<BigInt, _>(limit);
        let rows: Vec<(Vec<u8>, Timestamp, bool, bool)> = query.rows(self.call("workers")).await?;
        let worker = |(description, seen_time, is_online, is_told_to_drain): (Vec<u8>, _, bool, bool)| {
            let mut worker = if_readable("a worker", v1::Worker::decode(&*description))?;
            worker.seen_time = Some(convert::timestamp(seen_time));
            if !is_online {
                worker.set_state(v1::WorkerState::Offline);
                worker.job_count = 0;
            } else if is_told_to_drain {
                worker.set_state(v1::WorkerState::Draining);
            }
            Some(worker)
        };
        Ok(rows.into_iter().filter_map(worker).collect())
    }

    pub async fn request_drain(&self, name: &str, drain: v1::Drain) -> Result<()> {
        let query = diesel::update(workers::table.find(name)).set(workers::drain.eq(drain.encode_to_vec()));
        query.run(self.call("request_drain")).await?;
        Ok(())
    }

    /// Each request comes with the name and the session of the worker that it is for.
    pub async fn drain_requests(&self) -> Result<Vec<(String, i64, v1::Drain)>> {
        let query = workers::table.filter(workers::drain.is_not_null().and(workers::session.is_not_null()));
        let query = query.select((workers::name, workers::session.assume_not_null(), workers::drain.assume_not_null()));
        let rows: Vec<(String, i64, Vec<u8>)> = query.rows(self.call("drain_requests")).await?;
        let request =
            |(name, session, drain): (_, _, Vec<u8>)| (name, session, v1::Drain::decode(&*drain).unwrap_or_default());
        Ok(rows.into_iter().map(request).collect())
    }
}
