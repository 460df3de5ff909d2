//! The gRPC services. Handlers only check, convert and call; the rules are the pipeline's.

mod admission;
mod auth;
mod callers;
mod campaigns;
mod checkpoints;
mod directives;
mod error;
mod feed;
mod forges;
mod input;
mod leases;
mod paging;
mod projects;
mod schedules;
mod streams;
mod tasks;
mod tokens;
mod trail;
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
use tonic::service::Routes;

use crate::server::Services;

/// The gRPC services behind the layer that checks tokens.
pub type Guarded = auth::Authenticated<Routes>;

type Answer<T> = Result<tonic::Response<T>, tonic::Status>;

/// Implements every service.
#[derive(Clone)]
pub struct Api {
    services: Services,
    callers: callers::Callers,
}

impl Api {
    /// Also gives the layer that must guard its routes.
    pub fn start(services: Services, needs_certificate: bool) -> (Self, AuthLayer) {
        let (callers, trail) =
            (callers::Callers::new(services.store.clone()), trail::Trail::start(services.store.clone()));
        services.spawn(callers.clone().recheck_for_ever());
        let auth = AuthLayer { trail, callers: callers.clone(), gates: Arc::default(), needs_certificate };
        (Self { services, callers }, auth)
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
pub async fn add_open_services(routes: Routes) -> anyhow::Result<Routes> {
    let (health, health_service) = tonic_health::server::health_reporter();
    health.set_serving::<TaskServiceServer<Api>>().await;
    health.set_serving::<ProjectServiceServer<Api>>().await;
    health.set_serving::<CampaignServiceServer<Api>>().await;
    health.set_serving::<ScheduleServiceServer<Api>>().await;
    health.set_serving::<TokenServiceServer<Api>>().await;
    health.set_serving::<WorkerServiceServer<Api>>().await;
    health.set_serving::<LeaseServiceServer<Api>>().await;
    // With the last of these, grpcurl can decode an error's details.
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
