#![no_main]

libfuzzer_sys::fuzz_target!(|text: &str| drover_fuzz::plan_reading(text));
