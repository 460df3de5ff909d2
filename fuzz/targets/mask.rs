#![no_main]

libfuzzer_sys::fuzz_target!(|input: (&str, u8, Vec<&[u8]>)| {
    let (secret, read_size, between) = input;
    drover::invariants::masking(secret, &between.join(secret.as_bytes()), read_size.into());
});
