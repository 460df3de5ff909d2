#![no_main]

libfuzzer_sys::fuzz_target!(|output: &[u8]| drover_fuzz::stream_reading(output));
