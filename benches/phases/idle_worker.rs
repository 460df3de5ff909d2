//! A worker that speaks the real protocol on a connection of its own, and runs nothing.

use drover::{
    convert,
    v1::{Heartbeat, Hello, JobRef, JobResult, Lease, WorkRequest, work_request, work_response::Message},
};
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::harness::{Api, FakeWorker};

/// It answers each lease with what `work` gives, or else holds the job for good. It ends with its stream.
pub async fn join(api: Api, name: &str, slots: i32, mut work: impl FnMut(Lease) -> Option<JobResult> + Send + 'static) {
    let (outgoing, stream) = mpsc::unbounded_channel();
    let send = move |message| _ = outgoing.send(WorkRequest { message: Some(message) });
    send(work_request::Message::Hello(Hello { slots, ..FakeWorker::hello(name) }));
    let mut leases = api.leases();
    let mut incoming = leases.work(UnboundedReceiverStream::new(stream)).await.unwrap().into_inner();
    let Some(Message::Welcome(welcome)) = incoming.message().await.unwrap().unwrap().message else {
        panic!("no welcome")
    };
    let mut beats = tokio::time::interval(convert::from_duration(welcome.heartbeat_interval.unwrap()));
    let mut held: Vec<JobRef> = Vec::new();
    tokio::spawn(async move {
        loop {
            let response = tokio::select! {
                response = incoming.message() => response,
                _ = beats.tick() => {
                    let beat = Heartbeat { jobs: held.clone(), free_disk_bytes: 1 << 40, ..Default::default() };
                    send(work_request::Message::Heartbeat(beat));
                    continue;
                }
            };
            match response.ok().flatten().and_then(|response| response.message) {
                Some(Message::Lease(lease)) => {
                    held.extend(lease.job.clone());
                    work(lease).map(work_request::Message::Result).into_iter().for_each(&send);
                }
                Some(Message::Acknowledge(job) | Message::Revoke(job)) => held.retain(|held| *held != job),
                Some(_) => {}
                None => return,
            }
        }
    });
}

/// Joins a worker that fills its slots and holds those jobs for good. Returns its second connection, and the jobs.
pub async fn hold(url: &str, token: &str, name: &str, slots: usize) -> (Api, Vec<JobRef>) {
    let (leased, mut leases) = mpsc::unbounded_channel();
    join(Api::connect(url, token).await, name, slots as i32, move |lease| leased.send(lease.job).ok().and(None)).await;
    let mut jobs = Vec::new();
    while jobs.len() < slots {
        jobs.push(leases.recv().await.flatten().unwrap());
    }
    (Api::connect(url, token).await, jobs)
}
