//! Ways to reach Postgres: through PgBouncer, and over TLS.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt};

use super::{certificates::authority, holds};
use crate::harness::*;

/// PgBouncer carries prepared statements between its connections only from 1.21 on. An older one gets one connection
/// for each server, so that there is none to carry.
#[tokio::test]
async fn two_replicas_work_through_pgbouncer_in_transaction_mode() {
    let mut world = World::without_workers("checks = ['true']\nlimits.running_jobs = 3").await;
    let (scratch, folder) = (world.scratch.clone(), world.scratch.arg("tmp"));
    let target = "SELECT format('host=%s dbname=%s', current_setting('unix_socket_directories'), current_database())";
    let target = world.database.sql(target).await.remove(0);
    let user = if rustix::process::geteuid().is_root() { "user = nobody" } else { "" };
    let pgbouncer = || scratch.command(which::which("pgbouncer").unwrap_or("/usr/sbin/pgbouncer".into()));
    let version = Output::of(&scratch, pgbouncer().arg("--version")).await.ok();
    let minor: u32 = version.split('.').nth(1).unwrap().parse().unwrap();
    let (pools, pooling) = match minor {
        21.. => (["one", "one"], "default_pool_size = 2\nserver_round_robin = 1\nmax_prepared_statements = 200"),
        _ => (["one", "two"], "default_pool_size = 1"),
    };
    let settings = format!(
        "[databases]\none = {target} user=postgres\ntwo = {target} user=postgres\n[pgbouncer]\n{user}\n\
         unix_socket_dir = {folder}\nauth_type = any\npool_mode = transaction\n{pooling}\n"
    );
    let mut pgbouncer = Process::start(&scratch, pgbouncer().arg(scratch.file("pgbouncer.ini", settings)));
    pgbouncer.prints("process up").await;
    world.server.process.kill();
    let start = async |name: &str, pool: &str| {
        Server::start(&scratch, name, &format!("host={folder} port=6432 dbname={pool} user=postgres"), "60s").await
    };

    let (one, two) = tokio::join!(start("one", pools[0]), start("two", pools[1]));
    world.add_worker("first", &[("DROVER_SERVER", &one.url)]).await;
    world.add_worker("second", &[("DROVER_SERVER", &two.url)]).await;
    (world.api, world.cli) = (one.api(&world.server.token("admin")).await, world.cli.with("DROVER_SERVER", &two.url));
    let tasks = world.submit_many(4).await;

    assert_has(&tasks[3].drover("logs", &["--follow"]).await.ok(), &["deliver"]);
    for task in tasks {
        assert_eq!(task.delivers("work.txt").await, "try 1");
    }
    let connections = "FROM pg_stat_activity WHERE datname = current_database() AND application_name = 'drover'";
    assert!(holds(&world, &format!("count(*) = 2 {connections}")).await);
}

#[tokio::test]
async fn verify_full_refuses_a_database_with_the_wrong_name_or_authority() {
    let scratch = Scratch::new();
    let (ca, stranger) = (authority(&scratch, "ca").await, authority(&scratch, "stranger").await);
    let own = ca.issue(&scratch, "database", "DNS:db.test").await;
    // Postgres takes a key that others can read only if it is root's, and they are its group.
    if rustix::process::geteuid().is_root() {
        std::os::unix::fs::chown(&own.key, None, Some(NOBODY)).unwrap();
        fs::set_permissions(&own.key, fs::Permissions::from_mode(0o640)).unwrap();
    }
    let port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
    let rules = scratch.file("hba.conf", "hostssl all all 127.0.0.1/32 trust\n");
    let options = format!(
        "-h 127.0.0.1 -p {port} -c fsync=off -c hba_file={rules} -c ssl=on -c ssl_cert_file={} -c ssl_key_file={}",
        own.certificate, own.key
    );
    let _postgres = Postgres::start_with(options.leak());
    let url = |host: &str, mode: &str, root: &str| {
        format!("postgres://postgres@{host}:{port}/postgres?hostaddr=127.0.0.1&sslmode={mode}&sslrootcert={root}")
    };

    for (url, why) in [
        (url("other.test", "verify-full", &ca.certificate), "not valid for name"),
        (url("db.test", "verify-full", &stranger.certificate), "UnknownIssuer"),
        (url("db.test", "disable", &ca.certificate), "no encryption"),
    ] {
        let mut server = Server::command(&scratch, "server", &url, "127.0.0.1:0");
        Output::of(&scratch, &mut server).await.refused(&[why]);
    }
    for url in [url("db.test", "verify-full", &ca.certificate), url("other.test", "verify-ca", &ca.certificate)] {
        Server::start(&scratch, "server", &url, "60s").await.cli().run(&["list"]).await.ok();
    }
}
