//! What the gateway adds to a model's first token, how fast the proxy is, and the worker's memory under endless input.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::{SocketAddr, TcpListener, TcpStream},
    thread,
    time::Duration,
};

use crate::{
    harness::{IMPLEMENT_ONLY, Output, SANDBOXES, World},
    median, report,
};

const DOWNLOAD: usize = 2 << 30;
const CALLS: usize = 200;

pub async fn measure() {
    let server = serve();
    for mode in SANDBOXES {
        measure_under(mode, server).await;
    }
}

/// The scripted agent stands in for Claude Code, so that it gets a gateway. Each call has a connection of its own.
async fn measure_under(mode: &str, server: SocketAddr) {
    let mut world = World::without_workers("").await;
    world.agent.let_into_sandbox();
    let agent = format!("agent.kind = 'claude'\nagent.command = {}", world.agent.command());
    world.configure(&format!("{IMPLEMENT_ONLY}{agent}\nsandbox.hosts = ['{server}']")).await;
    let address = format!("http://{server}");
    world.add_worker("first", &[("DROVER_SANDBOX", mode), ("ANTHROPIC_BASE_URL", &address)]).await;
    let curl = r#"curl -s -o /dev/null -H "x-api-key: $ANTHROPIC_API_KEY""#;
    let url = "$ANTHROPIC_BASE_URL/v1/messages";
    let calls = format!("for _ in $(seq {CALLS}); do {curl} -w '%{{time_starttransfer}} ' -d {{}} {url}; done");
    let download = format!("curl -sf -o /dev/null -w '%{{speed_download}}' --noproxy '' -p -x $HTTP_PROXY {address}");
    let endless = format!("yes | {curl} -w '%{{http_code}}' -X POST -T - {url}");
    let script = format!(r#"note calls "$({calls})"; note speed "$({download})"; note endless "$({endless})""#);
    world.agent.on("implement", &format!("{script}; usual; result 0"));

    world.submit().await.completes().await;

    let mut direct = world.scratch.command("sh");
    let direct = Output::of(&world.scratch, direct.env("ANTHROPIC_BASE_URL", &address).args(["-c", &calls])).await.ok();
    let added = median_ms(&world.agent.note("calls").await) - median_ms(&direct);
    report(&format!("what the gateway adds to the first token under {mode}, ms"), added);
    let speed: f64 = world.agent.note("speed").await.parse().unwrap();
    report(&format!("a download through the proxy under {mode}, MB/s"), speed / 1e6);
    assert_eq!(world.agent.note("endless").await, "413");
    let peak = world.workers[0].process.peak_memory() as f64 / 1e6;
    report(&format!("the worker's peak memory after those and an endless request under {mode}, MB"), peak);
}

fn median_ms(seconds: &str) -> f64 {
    let times: Vec<_> = seconds.split_whitespace().map(|time| Duration::from_secs_f64(time.parse().unwrap())).collect();
    assert_eq!(times.len(), CALLS);
    median(&times).as_secs_f64() * 1e3
}

fn serve() -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|client| drop(thread::spawn(move || answer(&client))))
    });
    address
}

/// A GET gets the download, and a POST one event. A body of unknown length is read to its end first.
fn answer(mut client: &TcpStream) -> io::Result<()> {
    let (mut request, mut head) = (BufReader::new(client), String::new());
    while request.read_line(&mut head)? > 2 {}
    if head.starts_with("GET") {
        client.write_all(format!("HTTP/1.1 200 OK\r\ncontent-length: {DOWNLOAD}\r\n\r\n").as_bytes())?;
        let block = vec![0; 1 << 20];
        return (0..DOWNLOAD / block.len()).try_for_each(|_| client.write_all(&block));
    }
    io::copy(&mut request.take(if head.contains("chunked") { u64::MAX } else { 2 }), &mut io::sink())?;
    client.write_all(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\ndata: {}\n\n")
}
