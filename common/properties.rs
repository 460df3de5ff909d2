//! The invariants of the masker and the plan reader, on seeded random input.

use base64::{Engine, engine::general_purpose::STANDARD};
use proptest::{collection::vec, prelude::*, sample::Index, test_runner::RngSeed};
use serde_json::{Value, json};

use crate::{artefact::Plan, invariants, mask::Masker};

/// Generates mostly valid plans. They use few step ids, so that duplicates and cycles are common too.
fn plan() -> impl Strategy<Value = Value> {
    let text = |pattern: &'static str| prop_oneof![30 => pattern.prop_map(Value::from), 1 => Just(json!([7]))];
    let step = (text("[A-D]"), vec(text("a\\PC{0,3}\x1b?"), 1..3), vec(text("[A-D]"), 0..2));
    let step = step.prop_map(|(id, lines, after)| json!({"id": id, "acceptance": lines, "depends_on": after}));
    let file = text(r"((\.\.|\.git|\.|a|b|å)[/\\]){0,3}c").prop_map(|path| json!({ "path": path }));
    (vec(step, 0..4), vec(file, 0..2)).prop_map(|(steps, files)| json!({"steps": steps, "files": files}))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_secret_is_left_wherever_reads_end(
        secret in "[ab\"/å\n-]{4,14}",
        parts in vec((vec(any::<u8>(), 0..4), prop::option::of(any::<Index>())), 0..6),
        size in 1..40_usize,
    ) {
        // Each part is noise, followed by the secret or a prefix of it.
        let piece = |cut: &Option<Index>| &secret.as_bytes()[..cut.map_or(secret.len(), |cut| cut.index(secret.len()))];
        let output: Vec<u8> = parts.iter().flat_map(|(noise, cut)| [noise, piece(cut)].concat()).collect();
        invariants::masking(&secret, &output, size);
    }

    #[test]
    fn a_secret_is_found_in_json_and_in_base64(secret in "[!-~å]{8,16}", before in ".{0,4}", after in ".{0,4}") {
        let (masker, text) = (Masker::new([&secret]), format!("{before}{secret}{after}"));
        for form in [json!(text).to_string(), STANDARD.encode(&text)] {
            prop_assert_ne!(masker.text(&form), form.as_str());
        }
    }

    #[test]
    fn a_plan_is_sound_or_refused_however_it_is_saved_or_damaged(plan in plan(), place: Index, stray: char) {
        let (text, pretty) = (plan.to_string(), format!("{plan:#}"));
        invariants::plan_reading(&text);
        prop_assert_eq!(Plan::parse(&format!("```json\r\n{}\r\n```\r\n", pretty.replace('\n', "\r\n"))), Plan::parse(&text));
        let (start, end) = text.split_at(text.floor_char_boundary(place.index(text.len())));
        invariants::plan_reading(start);
        invariants::plan_reading(&format!("{start}{stray}{end}"));
    }
}
