#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| drover::invariants::plan_reading(text));
