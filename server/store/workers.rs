//! The fleet, as every replica sees it.

use std::time::Duration;

use diesel::{
    prelude::*,
    sql_types::{Array, BigInt, Binary, Bool, Double, Text, Timestamptz},
};
use diesel_async::RunQueryDsl;
use drover::{convert, v1};
use jiff::Timestamp;
use prost::Message;

use super::{
    Result, Store,
    schema::workers,
    statement::{Statement, column},
};

/// A worker on one stream.
#[derive(Clone, Debug)]
pub struct Registration {
    pub session: i64,
    pub worker: v1::Worker,
}

impl Store {
    /// Returns false if another instance has the name and was heard from within `lease`.
    pub async fn register_worker(&self, registration: &Registration, instance: &str, lease: Duration) -> Result<bool> {
        let query = Statement::<()>::new(
            "INSERT INTO workers (name, instance, session, description) VALUES (?, ?, ?, ?)
             ON CONFLICT (name) DO UPDATE SET (instance, session, description, seen_time)
                = (excluded.instance, excluded.session, excluded.description, now())
             WHERE workers.instance = excluded.instance OR workers.session IS NULL
                OR workers.seen_time < now() - make_interval(secs => ?)",
        )
        .bind::<Text, _>(&registration.worker.name)
        .bind::<Text, _>(instance)
        .bind::<BigInt, _>(registration.session)
        .bind::<Binary, _>(registration.worker.encode_to_vec())
        .bind::<Double, _>(lease.as_secs_f64());
        Ok(query.execute(&mut self.connection().await?).await? == 1)
    }

    pub async fn note_heartbeats(&self, beats: &[Registration]) -> Result<()> {
        let query = Statement::<()>::new(
            "UPDATE workers SET description = beat.description, seen_time = now(),
                drain = CASE WHEN NOT beat.draining THEN drain END
             FROM unnest(?, ?, ?, ?) AS beat (name, session, description, draining)
             WHERE (workers.name, workers.session) = (beat.name, beat.session)",
        )
        .bind::<Array<Text>, _>(column(beats, |beat| &beat.worker.name))
        .bind::<Array<BigInt>, _>(column(beats, |beat| beat.session))
        .bind::<Array<Binary>, _>(column(beats, |beat| beat.worker.encode_to_vec()))
        .bind::<Array<Bool>, _>(column(beats, |beat| beat.worker.state() == v1::WorkerState::Draining));
        query.execute(&mut self.reserved_connection().await?).await?;
        Ok(())
    }

    /// A worker that left while it drained has obeyed, so the request goes too.
    pub async fn unregister_worker(&self, name: &str, session: i64, was_draining: bool) -> Result<()> {
        let changes = (workers::session.eq(None::<i64>), was_draining.then(|| workers::drain.eq(None::<Vec<u8>>)));
        let query = diesel::update(workers::table.find(name).filter(workers::session.eq(session))).set(changes);
        query.execute(&mut self.connection().await?).await?;
        Ok(())
    }

    /// By name, from `from` on. A worker not heard from within `lease` is offline.
    pub async fn workers(&self, from: &str, limit: i64, lease: Duration) -> Result<Vec<v1::Worker>> {
        let query = Statement::<(Binary, Timestamptz, Bool, Bool)>::new(
            "SELECT description, seen_time, session IS NOT NULL AND seen_time > now() - make_interval(secs => ?), drain IS NOT NULL
             FROM workers WHERE name >= ? ORDER BY name LIMIT ?",
        )
        .bind::<Double, _>(lease.as_secs_f64())
        .bind::<Text, _>(from)
        .bind::<BigInt, _>(limit);
        let rows: Vec<(Vec<u8>, Timestamp, bool, bool)> = query.load(&mut self.connection().await?).await?;
        let worker = |(description, seen_time, is_online, is_told_to_drain): (Vec<u8>, _, bool, bool)| {
            let mut worker = v1::Worker::decode(&*description)?;
            worker.seen_time = Some(convert::timestamp(seen_time));
            if !is_online {
                worker.set_state(v1::WorkerState::Offline);
                worker.job_count = 0;
            } else if is_told_to_drain {
                worker.set_state(v1::WorkerState::Draining);
            }
            Ok(worker)
        };
        rows.into_iter().map(worker).collect()
    }

    pub async fn request_drain(&self, name: &str, drain: v1::Drain) -> Result<()> {
        let query = diesel::update(workers::table.find(name)).set(workers::drain.eq(drain.encode_to_vec()));
        query.execute(&mut self.connection().await?).await?;
        Ok(())
    }

    pub async fn drain_requests(&self) -> Result<Vec<(String, v1::Drain)>> {
        let query = workers::table
            .filter(workers::drain.is_not_null())
            .select((workers::name, workers::drain.assume_not_null()));
        let rows: Vec<(String, Vec<u8>)> = query.load(&mut self.connection().await?).await?;
        rows.into_iter().map(|(name, drain)| Ok((name, v1::Drain::decode(&*drain)?))).collect()
    }
}
