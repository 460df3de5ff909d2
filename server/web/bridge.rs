//! Lets the dashboard call the gRPC API in JSON. A stream comes as one JSON value per line.

use std::{convert::Infallible, sync::LazyLock, time::Duration};

use axum::{
    body::{Body, to_bytes},
    extract::{Path, State},
    http::{header, request::Parts},
    response::{IntoResponse, Response},
};
use drover::limits;
use prost::Message;
use prost_reflect::{DescriptorPool, DynamicMessage, MessageDescriptor, SerializeOptions};
use tokio_stream::StreamExt;
use tonic::{
    Status,
    codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder},
};

use super::{Web, WebError, json, login};
use crate::server::api::{ApiError, Peer};

/// An empty line this often lets the page tell a quiet stream from a dead one.
const PULSE: Duration = Duration::from_secs(5);

static API: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(drover::DESCRIPTOR).expect("the build made it"));

pub async fn call(
    State(web): State<Web>,
    Path((service, method)): Path<(String, String)>,
    parts: Parts,
    body: Body,
) -> Result<Response, WebError> {
    let caller = login::caller(&web, &parts).await?;
    let service = API.get_service_by_name(&format!("drover.v1.{service}"));
    let method = service.and_then(|service| service.methods().find(|known| known.name() == method));
    // A cookie that could create login codes could renew itself for ever.
    let method = method.filter(|method| method.name() != "CreateLogin");
    let method = method.ok_or_else(|| ApiError::NotFound("the dashboard has no such method".into()))?;
    let limit = limits::GRPC_MESSAGE;
    let body = to_bytes(body, limit).await.map_err(|_| ApiError::TooLarge { what: "the request", limit })?;
    let message = DynamicMessage::deserialize(method.input(), &mut serde_json::Deserializer::from_slice(&body));
    let mut request = tonic::Request::new(message.map_err(|error| ApiError::invalid(error.to_string()))?);
    request.extensions_mut().insert(caller);
    request.extensions_mut().insert(Peer::of(&parts));

    let path = format!("/{}/{}", method.parent_service().full_name(), method.name());
    let path = path.parse().map_err(|_| ApiError::invalid("the method's name is no path"))?;
    let mut grpc = tonic::client::Grpc::new(web.grpc).max_decoding_message_size(limit);
    let codec = Reflected(method.output());
    if !method.is_server_streaming() {
        return Ok(json(&to_json(grpc.unary(request, path, codec).await.map(tonic::Response::into_inner))?));
    }
    let messages = grpc.server_streaming(request, path, codec).await.map_err(WebError)?.into_inner();
    let lines = messages.timeout_repeating(tokio::time::interval(PULSE)).map(|next| {
        let value = next.map(|message| to_json(message).unwrap_or_else(|error| error.to_json()).to_string());
        Ok::<_, Infallible>(value.unwrap_or_default() + "\n")
    });
    Ok(([(header::CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}

/// Includes fields that have their default value, so that the page need not tell an empty list from a missing one.
fn to_json(message: Result<DynamicMessage, Status>) -> Result<serde_json::Value, WebError> {
    let options = SerializeOptions::new().skip_default_fields(false);
    let value = message.map_err(WebError)?.serialize_with_options(serde_json::value::Serializer, &options);
    value.map_err(|error| WebError(Status::internal(error.to_string())))
}

/// Encodes any message, and decodes those of one type.
#[derive(Clone)]
struct Reflected(MessageDescriptor);

impl Codec for Reflected {
    type Encode = DynamicMessage;
    type Decode = DynamicMessage;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        self.clone()
    }

    fn decoder(&mut self) -> Self {
        self.clone()
    }
}

impl Encoder for Reflected {
    type Item = DynamicMessage;
    type Error = Status;

    fn encode(&mut self, message: DynamicMessage, into: &mut EncodeBuf) -> Result<(), Status> {
        message.encode(into).map_err(|error| Status::internal(error.to_string()))
    }
}

impl Decoder for Reflected {
    type Item = DynamicMessage;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf) -> Result<Option<DynamicMessage>, Status> {
        DynamicMessage::decode(self.0.clone(), from).map(Some).map_err(|error| Status::internal(error.to_string()))
    }
}
