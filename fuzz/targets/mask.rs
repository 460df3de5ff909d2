#![no_main]

libfuzzer_sys::fuzz_target!(|input: (&str, u8, Vec<&[u8]>)| {
    let (secret, read_size, between) = input;
    drover_fuzz::masking(secret, &between.join(secret.as_bytes()), read_size.into());
});
