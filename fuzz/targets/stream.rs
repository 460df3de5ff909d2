#![no_main]

libfuzzer_sys::fuzz_target!(|output: &[u8]| drover::worker::stream_reading(output));
