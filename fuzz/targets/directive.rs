#![no_main]

libfuzzer_sys::fuzz_target!(|comment: &str| drover::server::comment_reading(comment));
