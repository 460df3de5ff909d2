//! The size limits on all input from users and agents, in bytes unless the name says otherwise.

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

pub const NAME: usize = 64;
pub const REQUEST_ID: usize = 256;
pub const TITLE: usize = KIB;
pub const BODY: usize = MIB;
pub const REPLY: usize = 256 * KIB;
pub const SETTINGS: usize = 256 * KIB;
/// An artefact, or a submitted plan.
pub const ARTEFACT: usize = 2 * MIB;
/// One attachment of a task.
pub const ATTACHMENT: usize = 10 * MIB;
/// The attachments of one submission or one comment together.
pub const ATTACHMENT_BYTES: usize = 24 * MIB;
/// How many attachments a task may have.
pub const ATTACHMENTS: usize = 20;
/// How many pictures an agent may hand back, each of at most `ARTEFACT` bytes.
pub const PICTURES: usize = 8;
pub const DIFF: usize = 4 * MIB;
pub const CHANGED_FILES: usize = 10_000;
/// A job's message, or an agent's final message.
pub const MESSAGE: usize = 8 * KIB;
/// The head and tail of one check's output.
pub const CHECK_OUTPUT: usize = 16 * KIB;
/// One JUnit report.
pub const TEST_REPORT: usize = 32 * MIB;
pub const LOG_LINE: usize = 64 * KIB;
pub const LOG_BATCH: usize = MIB;
pub const LOG_PER_JOB: usize = 2048 * MIB;
pub const CHECKPOINT_PART: usize = MIB;
pub const CHECKPOINT: usize = 512 * MIB;
/// An agent's record of its conversation.
pub const TRANSCRIPT: usize = 128 * MIB;
/// GitHub sends no webhook payload that is larger.
pub const WEBHOOK: usize = 25 * MIB;
pub const GRPC_MESSAGE: usize = 32 * MIB;
/// The entries of `sandbox.hosts`, and the hosts that a worker learns for one project.
pub const HOSTS: usize = 200;
/// How many refused hosts a job or a task reports.
pub const REFUSED_HOSTS: usize = 20;
/// How many quotas a worker reports the headroom of.
pub const QUOTAS: usize = 32;
/// How many candidates a race may have.
pub const CANDIDATES: u32 = 8;
pub const DEPENDENCIES: usize = 100;
pub const CAMPAIGN_PROJECTS: usize = 1000;
pub const PAGE_ROWS: usize = 1000;
/// How many streams one token may have open on one replica.
pub const STREAMS_PER_TOKEN: usize = 512;
pub const STREAMS_PER_WORKER_TOKEN: usize = 32_768;

/// A size as people write it, such as "2 MiB".
pub fn display(bytes: usize) -> String {
    match bytes {
        MIB.. if bytes.is_multiple_of(MIB) => format!("{} MiB", bytes / MIB),
        KIB.. if bytes.is_multiple_of(KIB) => format!("{} KiB", bytes / KIB),
        _ => format!("{bytes} bytes"),
    }
}
