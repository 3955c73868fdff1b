#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| stillwell_net::fuzzing::client_hello(input));
