//! Speaks the worker's protocol by hand, to say what a real worker would not. It sends no heartbeat unless
//! it is told to, so its leases expire.

use drover::v1::{work_request, work_response::Message, *};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::{Api, Server, wait::WAIT_TIMEOUT};

pub struct FakeWorker {
    pub api: Api,
    outgoing: mpsc::Sender<WorkRequest>,
    incoming: Streaming<WorkResponse>,
    unread: Vec<Message>,
}

impl FakeWorker {
    pub async fn join(server: &Server, name: &str) -> Self {
        Self::say_hello(server, Self::hello(name)).await.unwrap()
    }

    pub fn hello(name: &str) -> Hello {
        Hello {
            protocol: drover::PROTOCOL,
            version: drover::VERSION.into(),
            name: name.into(),
            instance: name.into(),
            slots: 1,
            tasks_dir: "/fake/tasks".into(),
            heartbeat: Some(Heartbeat { free_disk_bytes: 1 << 40, ..Default::default() }),
            ..Default::default()
        }
    }

    pub async fn say_hello(server: &Server, hello: Hello) -> Result<Self, Status> {
        let api = server.api(&server.token("worker")).await;
        let (outgoing, stream) = mpsc::channel(16);
        outgoing.send(WorkRequest { message: Some(work_request::Message::Hello(hello)) }).await.unwrap();
        let mut incoming = api.leases().work(ReceiverStream::new(stream)).await?.into_inner();
        let first = incoming.message().await?.and_then(|response| response.message);
        assert!(matches!(first, Some(Message::Welcome(_))), "{first:?}");
        Ok(Self { api, outgoing, incoming, unread: Vec::new() })
    }

    /// Awaits a message that `pick` wants. Others are kept for later.
    pub async fn receives<T>(&mut self, what: &str, pick: impl Fn(&Message) -> Option<T>) -> T {
        loop {
            if let Some(place) = self.unread.iter().position(|message| pick(message).is_some()) {
                return pick(&self.unread.remove(place)).unwrap();
            }
            let next = tokio::time::timeout(WAIT_TIMEOUT, self.incoming.message()).await;
            let next = next.unwrap_or_else(|_| panic!("gave up waiting for {what}; unread: {:?}", self.unread));
            self.unread.extend(next.unwrap().expect("the server hung up").message);
        }
    }

    pub async fn lease(&mut self) -> Lease {
        self.receives("a lease", |message| match message {
            Message::Lease(lease) => Some(lease.clone()),
            _ => None,
        })
        .await
    }

    pub async fn is_revoked(&mut self, lease: &Lease) {
        let revoke = Message::Revoke(lease.job.clone().unwrap());
        self.receives("a revocation", |message| (*message == revoke).then_some(())).await
    }

    pub async fn send_heartbeat(&self, held: &[&Lease]) {
        let jobs = held.iter().filter_map(|lease| lease.job.clone()).collect();
        let heartbeat = Heartbeat { jobs, free_disk_bytes: 1 << 40, ..Default::default() };
        self.outgoing.send(WorkRequest { message: Some(work_request::Message::Heartbeat(heartbeat)) }).await.unwrap();
    }

    pub async fn send(&self, result: JobResult) {
        self.outgoing.send(WorkRequest { message: Some(work_request::Message::Result(result)) }).await.unwrap();
    }

    /// Sends a result, and awaits its acknowledgement.
    pub async fn report(&mut self, result: JobResult) {
        let acknowledge = Message::Acknowledge(result.job.clone().unwrap());
        self.send(result).await;
        self.receives("an acknowledgement", |message| (*message == acknowledge).then_some(())).await
    }

    /// Returns how many bytes of the log the server then has.
    pub async fn append_log(&self, lease: &Lease, offset: i64, text: &str) -> Result<i64, Status> {
        let request = AppendLogRequest { job: lease.job.clone(), offset, text: text.into() };
        Ok(self.api.leases().append_log(request).await?.into_inner().stored_bytes)
    }
}

/// The result of a refine job that found this problem.
pub fn success(lease: &Lease, problem: &str) -> JobResult {
    let prd = serde_json::json!({"problem": problem, "acceptance": ["The work is there"]});
    JobResult {
        job: lease.job.clone(),
        outcome: Outcome::Succeeded.into(),
        artefacts: vec![Artefact { name: drover::artefact::PRD.into(), content: prd.to_string().into() }],
        base: "main".into(),
        commit: "1".repeat(40),
        ..Default::default()
    }
}
