//! A server and two workers as three hosts: network namespaces that are joined only to each other.

use std::process::Command;

use drover::v1::Outcome;

use super::{certificates::authority, holds};
use crate::harness::*;

/// It lasts as long as its process. Without one, it is this machine.
struct Host(Option<(String, Process)>);

impl Host {
    async fn open(scratch: &Scratch, mut unshare: Command) -> Self {
        let mut holder = Process::start(scratch, unshare.args(["sh", "-c", "echo pid $$; exec sleep infinity"]));
        Self(Some((holder.prints("pid ").await, holder)))
    }

    /// The same command, on this host.
    fn runs(&self, scratch: &Scratch, command: Command) -> Command {
        let Some((pid, _)) = &self.0 else { return command };
        let mut entering = scratch.command("nsenter");
        entering.args(["--target", pid, "--user", "--net", "--preserve-credentials"]);
        entering.arg(command.get_program()).args(command.get_args());
        entering.envs(command.get_envs().filter_map(|(name, value)| Some((name, value?))));
        entering
    }

    async fn ip(&self, scratch: &Scratch, args: &str) {
        let mut ip = self.runs(scratch, scratch.command(ip_program()));
        Output::of(scratch, ip.args(args.split(' '))).await.ok();
    }

    /// A new host at the other end of `wireN`, from which this one is 10.0.N.1.
    async fn neighbour(&self, scratch: &Scratch, n: u8) -> Self {
        let mut unshare = self.runs(scratch, scratch.command("unshare"));
        unshare.arg("--net");
        let host = Self::open(scratch, unshare).await;
        let (pid, _) = host.0.as_ref().unwrap();
        self.ip(scratch, &format!("link add wire{n} type veth peer name wire{n} netns {pid}")).await;
        for (end, address) in [(self, 1), (&host, 2)] {
            end.ip(scratch, &format!("address add 10.0.{n}.{address}/24 dev wire{n}")).await;
            end.ip(scratch, &format!("link set wire{n} up")).await;
        }
        host
    }
}

fn ip_program() -> std::path::PathBuf {
    which::which("ip").unwrap_or("/usr/sbin/ip".into())
}

#[tokio::test]
async fn work_moves_to_another_host_when_one_is_unplugged() {
    let world = World::on(Database::new().await, "6s", QUICK).await;
    let scratch = &world.scratch;
    let unshare = || {
        let mut unshare = scratch.command("unshare");
        unshare.args(["--map-root-user", "--net"]);
        unshare
    };
    let trial = Output::of(scratch, unshare().arg(ip_program()).args(["link", "add", "type", "veth"])).await;
    let is_apart = trial.code == Some(0);
    let (hub, hosts, listen, addresses) = if is_apart {
        let hub = Host::open(scratch, unshare()).await;
        let hosts = [hub.neighbour(scratch, 1).await, hub.neighbour(scratch, 2).await];
        (hub, hosts, "0.0.0.0:0", ["10.0.1.1", "10.0.2.1"])
    } else {
        // Past the test runner's capture, so that it shows although the test passes.
        let note = format!("no network namespaces here, so the hosts share loopback: {}", trial.stderr);
        std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
        (Host(None), [Host(None), Host(None)], "127.0.0.1:0", ["127.0.0.1"; 2])
    };

    let ca = authority(scratch, "ca").await;
    let own = ca.issue(scratch, "hub-certificate", &format!("IP:{},IP:{}", addresses[0], addresses[1])).await;
    let mut server = Server::command(scratch, "hub", &world.database.url(), listen);
    server.args(["--lease", "6s", "--tls-cert", &own.certificate, "--tls-key", &own.key]);
    server.args(["--tls-client-ca", &ca.certificate]);
    let mut server = Process::start(scratch, &mut hub.runs(scratch, server));
    let port = server.prints("listening on https://").await.split_once(':').unwrap().1.to_owned();
    let start_worker = async |host: usize, name: &str| {
        let own = ca.issue(scratch, name, &format!("DNS:{name}")).await;
        let mut worker = Worker::command(scratch, &world.server, name);
        worker.args(["--server", &format!("https://{}:{port}", addresses[host]), "--checkpoint-every", "100ms"]);
        worker.args(["--tls-ca", &ca.certificate, "--tls-client-cert", &own.certificate, "--tls-client-key", &own.key]);
        let mut worker = Process::start(scratch, &mut hosts[host].runs(scratch, worker));
        worker.prints("connected to ").await;
        worker
    };
    let first = start_worker(0, "first").await;
    world.agent.on_try("implement", 1, "usual; gate working");
    let task = world.submit().await;
    let stale_agent = world.agent.reaches("working").await;
    eventually("the work is stored", async || holds(&world, "checkpoint_upload IS NOT NULL FROM tasks").await).await;
    let _second = start_worker(1, "second").await;
    let set_wire = async |state: &str, instead: Signal| match is_apart {
        true => hub.ip(scratch, &format!("link set wire1 {state}")).await,
        false => first.signal(instead),
    };

    set_wire("down", Signal::STOP).await;

    assert_eq!(task.delivers("work.txt").await, "try 1\ntry 2");
    assert_eq!(task.outcomes("implement").await, [Outcome::Lost, Outcome::Succeeded]);
    assert_eq!(task.workers().await, ["first", "second", "second", "second"]);
    set_wire("up", Signal::CONT).await;
    eventually("the host that returns ends its stale agent", async || !is_alive(stale_agent)).await;
}
