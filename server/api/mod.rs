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
mod tls;
mod tokens;
mod trail;
mod workers;

use std::{sync::Arc, time::Duration};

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
pub use input::submission;
pub use tls::{Tls, TlsArgs};
pub use tokens::new_secret;
use tokio::net::TcpListener;
use tonic::{
    service::Routes,
    transport::{Server, server::TcpIncoming},
};
use tower::Layer;

use crate::{
    Services,
    web::{self, Web},
};

const PING_INTERVAL: Duration = Duration::from_secs(30);
/// What one connection may send ahead of the server's reading. It bounds what a thousand waiting senders cost.
const UNREAD_BYTES: u32 = 256 * 1024;

/// The gRPC services behind the layer that checks tokens.
pub type Guarded = auth::Authenticated<Routes>;

type Answer<T> = Result<tonic::Response<T>, tonic::Status>;

/// Implements every service.
#[derive(Clone)]
struct Api {
    services: Services,
    callers: callers::Callers,
}

/// Serves until the server is stopping.
pub async fn serve(listener: TcpListener, tls: Option<Tls>, services: Services) -> anyhow::Result<()> {
    let needs_certificate = tls.as_ref().is_some_and(|tls| tls.is_mutual);
    let api = Api { callers: callers::Callers::new(services.store.clone()), services };
    api.services.spawn(api.callers.clone().recheck_for_ever());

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

    let add_api = |routes: Routes| {
        routes
            .add_service(TaskServiceServer::new(api.clone()).max_decoding_message_size(limits::GRPC_MESSAGE))
            .add_service(ProjectServiceServer::new(api.clone()))
            .add_service(CampaignServiceServer::new(api.clone()).max_decoding_message_size(limits::GRPC_MESSAGE))
            .add_service(ScheduleServiceServer::new(api.clone()).max_decoding_message_size(limits::GRPC_MESSAGE))
            .add_service(TokenServiceServer::new(api.clone()))
            .add_service(WorkerServiceServer::new(api.clone()))
            .add_service(LeaseServiceServer::new(api.clone()).max_decoding_message_size(limits::GRPC_MESSAGE))
    };
    let auth = AuthLayer {
        trail: trail::Trail::start(api.services.store.clone()),
        callers: api.callers.clone(),
        gates: Arc::default(),
        needs_certificate,
    };
    let web = Web { services: api.services.clone(), grpc: auth.layer(add_api(Routes::default())), auth: auth.clone() };
    let routes = add_api(Routes::from(web::routes(web)))
        .add_service(health_service)
        .add_service(reflection().build_v1()?)
        .add_service(reflection().build_v1alpha()?);

    let router = Server::builder()
        .accept_http1(true)
        .http2_keepalive_interval(Some(PING_INTERVAL))
        .initial_connection_window_size(UNREAD_BYTES)
        .layer(auth)
        .add_routes(routes);
    let (incoming, stopped) =
        (TcpIncoming::from(listener).with_nodelay(Some(true)), api.services.stopping.cancelled_owned());
    match tls {
        Some(tls) => router.serve_with_incoming_shutdown(tls.accept(incoming), stopped).await?,
        None => router.serve_with_incoming_shutdown(incoming, stopped).await?,
    }
    Ok(())
}
