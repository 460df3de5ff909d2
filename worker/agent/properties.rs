//! Whatever an agent prints, in whichever format, reading it never panics and what is kept of it stays bounded.

use drover::{limits, v1::RunAgent};
use proptest::{prelude::*, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{Brief, Format, acp, claude, codex, stream::Reader};
use crate::worker::log::Lines;

/// One of each event that a format acts on.
fn events() -> Vec<Value> {
    let rpc = |id: i64, key: &str, value: Value| json!({"jsonrpc": "2.0", "id": id, key: value});
    let update = |update: Value| json!({"jsonrpc": "2.0", "method": "session/update", "params": {"sessionId": "s", "update": update}});
    let call = json!({"sessionUpdate": "tool_call", "toolCallId": "c", "title": "t", "kind": "edit",
        "locations": [{"path": "a"}], "rawInput": {"command": "ls"}});
    vec![
        json!({"type": "assistant", "error": "e", "message": {"content": [{"type": "text", "text": "t"},
            {"type": "tool_use", "name": "n", "input": {"command": "c"}}]}}),
        json!({"type": "result", "is_error": true, "result": "r", "errors": ["e"], "api_error_status": 429,
            "total_cost_usd": 1, "modelUsage": {"a": {"inputTokens": 1}, "b": {"inputTokens": i64::MAX}}}),
        json!({"type": "rate_limit_event", "rate_limit_info": {"status": "rejected", "resetsAt": 1}}),
        json!({"type": "item.started", "item": {"type": "command_execution", "command": "sh -lc '"}}),
        json!({"type": "item.completed", "item": {"type": "agent_message", "text": "t"}}),
        json!({"type": "turn.completed", "usage": {"input_tokens": 1}}),
        json!({"type": "turn.failed", "error": {"message": "m"}}),
        rpc(1, "result", json!({"protocolVersion": 1})),
        rpc(2, "result", json!({"sessionId": "s"})),
        rpc(3, "result", json!({"stopReason": "end_turn"})),
        rpc(1, "error", json!({"code": 429, "message": "m", "data": "d"})),
        update(json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "t"}})),
        update(call.clone()),
        json!({"jsonrpc": "2.0", "id": 1, "method": "session/request_permission",
            "params": {"sessionId": "s", "toolCall": call, "options": []}}),
    ]
}

fn leaves(value: &mut Value) -> Vec<&mut Value> {
    match value {
        Value::Array(items) => items.iter_mut().flat_map(leaves).collect(),
        Value::Object(fields) => fields.values_mut().flat_map(leaves).collect(),
        leaf => vec![leaf],
    }
}

/// Any bytes, an event, or an event with one value replaced.
fn line() -> impl Strategy<Value = Vec<u8>> {
    let odd = prop_oneof![
        Just(Value::Null),
        Just(json!([{}])),
        Just(Value::from("å".repeat(limits::MESSAGE))),
        any::<i64>().prop_map(Value::from),
        "(usage limit reached\\||unexpected status |Try again at )?[-0-9å:, ]{0,20}".prop_map(Value::from),
    ];
    let event = (prop::sample::select(events()), prop::option::of((any::<prop::sample::Index>(), odd)));
    let event = event.prop_map(|(mut event, change)| {
        if let Some((place, odd)) = change {
            let mut leaves = leaves(&mut event);
            **place.get_mut(&mut leaves) = odd;
        }
        event.to_string().into_bytes()
    });
    prop_oneof![1 => prop::collection::vec(any::<u8>(), 0..40), 9 => event]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_output_is_read_alike_wherever_reads_end(lines in prop::collection::vec(line(), 0..12), size in 1..300_usize) {
        let output = lines.join(&b'\n');
        type Maker = fn() -> Option<Box<dyn Format>>;
        let formats: [Maker; 4] = [
            || None,
            || Some(Box::new(claude::Events::default())),
            || Some(Box::new(codex::Events)),
            || Some(Box::new(acp::Client::new(Brief::example("/t".as_ref(), &RunAgent::default()), String::new()).0)),
        ];
        for format in formats {
            let [whole, split] = [usize::MAX, size].map(|size| {
                let mut reader = Reader::new(format(), "/t/tree");
                let mut lines = Lines::new(reader.longest_line());
                output.chunks(size).flat_map(|chunk| lines.push(chunk)).for_each(|line| reader.read(&line));
                lines.finish(b"").iter().for_each(|line| reader.read(line));
                reader.finish();
                reader.parsed
            });
            prop_assert_eq!((&whole.entries, &whole.replies), (&split.entries, &split.replies));
            prop_assert!(whole.report.last_words.len() <= limits::MESSAGE + 64);
            prop_assert!(whole.report.check().err().is_none_or(|failure| failure.message.len() <= limits::MESSAGE));
        }
    }
}
