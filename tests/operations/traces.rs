//! Traces and JSON logs.

use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    common::v1::{KeyValue, any_value::Value},
    trace::v1::Span,
};
use tonic::{Request, Response, Status, service::Routes};

use super::{serve, world_with};
use crate::harness::*;

/// Each span with the name of its service.
#[derive(Clone, Default)]
struct Collector(Arc<Mutex<Vec<(String, Span)>>>);

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        for batch in request.into_inner().resource_spans {
            let service = attribute(&batch.resource.unwrap().attributes, "service.name");
            let spans = batch.scope_spans.into_iter().flat_map(|scope| scope.spans);
            self.0.lock().unwrap().extend(spans.map(|span| (service.clone(), span)));
        }
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

fn attribute(attributes: &[KeyValue], key: &str) -> String {
    match attributes.iter().find(|it| it.key == key).and_then(|it| it.value.clone()?.value) {
        Some(Value::StringValue(text)) => text,
        Some(Value::IntValue(number)) => number.to_string(),
        _ => String::new(),
    }
}

#[tokio::test]
async fn a_job_is_one_trace_from_its_lease_through_the_worker_to_its_result() {
    let collector = Collector::default();
    let (url, _serving) = serve(Routes::new(TraceServiceServer::new(collector.clone()))).await;
    // Nothing is sent unasked for an hour, so what arrives was sent as the programs stopped.
    let env = [("DROVER_OTLP_ENDPOINT", url.as_str()), ("OTEL_BSP_SCHEDULE_DELAY", "3600000"), ("DROVER_LOG", "info")];
    let mut world = world_with(QUICK, &env).await;
    let task = world.submit().await;
    task.completes().await;
    for process in [&mut world.workers[0].process, &mut world.server.process] {
        process.signal(Signal::TERM);
        process.ends().await.ok();
    }

    let spans = collector.0.lock().unwrap().clone();
    let child = |parent: &Span, service: &str, name: &str| {
        let is_it = |span: &Span| {
            span.name == name && (&span.trace_id, &span.parent_span_id) == (&parent.trace_id, &parent.span_id)
        };
        let found = spans.iter().find(|(from, span)| from == service && is_it(span));
        found.unwrap_or_else(|| panic!("{} has no child {name} in {spans:#?}", parent.name)).1.clone()
    };
    let mut phases = Vec::new();
    for (service, lease) in spans.iter().filter(|(_, span)| span.name == "lease") {
        assert_eq!((service.as_str(), lease.parent_span_id.len()), ("drover-server", 0));
        let job = child(lease, "drover-worker", "job");
        let result = child(&job, "drover-server", "result");
        assert_eq!([lease, &job, &result].map(|span| attribute(&span.attributes, "task")), [task.id.as_str(); 3]);
        let ended = job.events.iter().find(|event| event.name == "ended").unwrap();
        assert_eq!(attribute(&ended.attributes, "outcome"), "succeeded");
        phases.push(attribute(&job.attributes, "phase"));
    }
    assert_eq!(phases, ["implement", "verify", "deliver"]);
    for role in ["admin", "worker"] {
        assert_lacks(&format!("{spans:?}"), &world.server.token(role));
    }
}

#[tokio::test]
async fn logs_are_json_to_the_last_line_and_a_dead_collector_costs_one_warning() {
    let nowhere = Scratch::new();
    let collector = format!("http://{}", nowhere.dead_end());
    let env = [("DROVER_LOG_FORMAT", "json"), ("DROVER_OTLP_ENDPOINT", &collector), ("OTEL_BSP_SCHEDULE_DELAY", "20")];
    let mut world = world_with(QUICK, &env).await;
    world.submit().await.completes().await;
    world.workers[0].process.prints("spans are lost").await;

    let entries = |text: String| -> Vec<serde_json::Value> {
        text.lines().map(|line| serde_json::from_str(line).unwrap_or_else(|_| panic!("no JSON: {line}"))).collect()
    };
    assert!(entries(world.server.process.stderr()).iter().all(|entry| entry["timestamp"].is_string()));
    assert_eq!(world.workers[0].process.stderr().matches("spans are lost").count(), 1);
    let worker = entries(world.workers[0].process.stderr());
    let ended = worker.iter().find(|entry| entry["message"] == "ended").unwrap();
    assert_eq!([&ended["level"], &ended["outcome"], &ended["span"]["phase"]], ["INFO", "succeeded", "implement"]);

    let second = || Server::command(&world.scratch, "second", &world.database.url(), world.server.address());
    let refused = entries(Output::of(&world.scratch, second().args(["--log-format", "json"])).await.exits(1).stderr);
    assert_has(refused.last().unwrap()["message"].as_str().unwrap(), &["cannot listen"]);
    let wrong = Output::of(&world.scratch, second().args(["--otlp-endpoint", "collector:4317"])).await;
    assert_has(&wrong.exits(2).stderr, &["write it like http://"]);
}
