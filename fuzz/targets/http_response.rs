#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| stillwell_http::fuzzing::http_response(input));
