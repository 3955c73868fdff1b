#![no_main]

libfuzzer_sys::fuzz_target!(|input: &[u8]| stillwell_config::fuzzing::config_pgpool(input));
