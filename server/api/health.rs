//! Reports the runtime's health through `grpc.health.v1`.

use tonic_health::{ServingStatus, server::HealthReporter};

use crate::server::runtime::Runtime;

const SERVICES: [&str; 7] = ["Task", "Project", "Campaign", "Schedule", "Token", "Worker", "Lease"];

/// Runs until the server is stopping, and then reports that it no longer serves.
pub async fn report(reporter: HealthReporter, runtime: Runtime) {
    let set = async |status| {
        // The empty name stands for the whole server.
        for name in SERVICES.map(|name| format!("drover.v1.{name}Service")).into_iter().chain([String::new()]) {
            reporter.set_service_status(name, status).await;
        }
    };
    let follow = async {
        loop {
            set(ServingStatus::Serving).await;
            runtime.health.becomes(false).await;
            set(ServingStatus::NotServing).await;
            runtime.health.becomes(true).await;
        }
    };
    runtime.stopping.run_until_cancelled::<_>(follow).await;
    set(ServingStatus::NotServing).await;
}
