#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| stillwell_admin::fuzzing::side_inputs(input));
