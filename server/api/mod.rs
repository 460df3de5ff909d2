//! The gRPC services. Handlers only check, convert and call; the rules are the pipeline's.

mod admission;
mod audit;
mod auth;
mod callers;
mod campaigns;
mod checkpoints;
mod directives;
mod doctor;
mod error;
mod feed;
mod forges;
mod grants;
mod health;
mod input;
mod leases;
mod log_queue;
mod paging;
mod projects;
mod schedules;
mod streams;
mod task_lists;
mod tasks;
mod tokens;
mod work;
mod workers;

use std::sync::Arc;

pub use auth::{AuthLayer, Peer};
pub use callers::Caller;
use drover::{
    limits,
    v1::{
        campaign_service_server::CampaignServiceServer, lease_service_server::LeaseServiceServer,
        project_service_server::ProjectServiceServer, schedule_service_server::ScheduleServiceServer,
        task_service_server::TaskServiceServer, token_service_server::TokenServiceServer,
        worker_service_server::WorkerServiceServer,
    },
};
pub use error::ApiError;
pub use grants::{Grant, person_with};
use tonic::service::Routes;

use crate::server::{runtime::Runtime, services::Services};

/// The gRPC services behind the layer that checks tokens.
pub type Guarded = auth::Authenticated<Routes>;

type RpcResult<T> = Result<tonic::Response<T>, tonic::Status>;

/// Implements every service.
#[derive(Clone)]
pub struct Api {
    pub services: Services,
    pub callers: callers::Callers,
    pub audit: audit::AuditQueue,
    pub logs: log_queue::LogQueue,
}

impl Api {
    pub fn new(services: Services) -> Self {
        let (store, wakeups) = (&services.store, &services.runtime.wakeups);
        let callers = callers::Callers::new(store.clone(), wakeups.clone());
        let logs = log_queue::LogQueue::new(store.clone(), wakeups.clone());
        Self { callers, audit: audit::AuditQueue::new(store.clone(), wakeups.clone()), logs, services }
    }

    /// The layer that must guard the routes.
    pub fn auth_layer(&self, needs_certificate: bool) -> AuthLayer {
        AuthLayer {
            audit: self.audit.clone(),
            callers: self.callers.clone(),
            call_limits: Arc::default(),
            needs_certificate,
        }
    }

    pub fn add_to(&self, routes: Routes) -> Routes {
        routes
            .add_service(TaskServiceServer::new(self.clone()).max_decoding_message_size(limits::GRPC_MESSAGE))
            .add_service(ProjectServiceServer::new(self.clone()))
            .add_service(CampaignServiceServer::new(self.clone()).max_decoding_message_size(limits::GRPC_MESSAGE))
            .add_service(ScheduleServiceServer::new(self.clone()).max_decoding_message_size(limits::GRPC_MESSAGE))
            .add_service(TokenServiceServer::new(self.clone()))
            .add_service(WorkerServiceServer::new(self.clone()))
            .add_service(LeaseServiceServer::new(self.clone()).max_decoding_message_size(limits::GRPC_MESSAGE))
    }
}

/// Adds health and reflection, which need no token.
pub fn add_open_services(routes: Routes, runtime: &Runtime) -> anyhow::Result<Routes> {
    let (reporter, health_service) = tonic_health::server::health_reporter();
    tokio::spawn(health::report(reporter, runtime.clone()));
    // The last descriptor set lets grpcurl decode an error's details.
    let descriptors = [drover::DESCRIPTOR, tonic_health::pb::FILE_DESCRIPTOR_SET, tonic_types::pb::FILE_DESCRIPTOR_SET];
    let reflection = || {
        let builder = tonic_reflection::server::Builder::configure();
        descriptors.into_iter().fold(builder, |builder, set| builder.register_encoded_file_descriptor_set(set))
    };
    Ok(routes
        .add_service(health_service)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?))
}
