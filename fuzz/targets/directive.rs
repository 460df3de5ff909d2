#![no_main]

libfuzzer_sys::fuzz_target!(|comment: &str| drover_fuzz::comment_reading(comment));
