//! What those who run drover, and their programs, rely on.

mod backup;
mod clients;
mod deploy;
mod manual;
mod metrics;
mod notifications;
mod traces;

use tokio::{net::TcpListener, task::JoinSet};
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};

use crate::harness::{Database, Scratch, World, source, variables};

/// Serves HTTP and gRPC on loopback for as long as the set is kept. Gives its address.
async fn serve(routes: Routes) -> (String, JoinSet<()>) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (url, mut serving) = (format!("http://{}", listener.local_addr().unwrap()), JoinSet::new());
    let router = Server::builder().accept_http1(true).add_routes(routes);
    serving.spawn(async { router.serve_with_incoming(TcpIncoming::from(listener)).await.unwrap() });
    (url, serving)
}

/// A world with one worker, whose server and worker both have these variables.
async fn world_with(settings: &str, env: &[(&str, &str)]) -> World {
    let mut world = World::on(Database::new().await, "60s", settings).await;
    world.server.env = variables(env);
    world.server.restart().await;
    world.add_worker("first", env).await;
    world
}

/// The Python that has the packages of the example and the tests.
fn python(scratch: &Scratch) -> std::process::Command {
    scratch.command(source(".tools/python/bin/python"))
}
