//! Each fuzz target as a property test: its seeds as they are, and then damaged in ways that a fixed
//! random seed chooses.

#![cfg(test)]

use std::fs;
use std::path::Path;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

macro_rules! targets {
    ($($home:ident::$target:ident),* $(,)?) => {$(
        #[test]
        fn $target() {
            survives_damage(stringify!($target), $home::fuzzing::$target);
        }
    )*};
}

targets! {
    stillwell_admin::side_inputs,
    stillwell_config::config_haproxy,
    stillwell_config::config_pgbouncer,
    stillwell_config::config_pgpool,
    stillwell_config::config_toml,
    stillwell_http::http_request,
    stillwell_http::http_response,
    stillwell_net::client_hello,
    stillwell_net::proxy_header,
    stillwell_postgres::postgres_client,
    stillwell_postgres::postgres_server,
    stillwell_postgres::scram,
    stillwell_postgres::sql,
}

fn survives_damage(name: &str, target: fn(&[u8])) {
    let seeds = seeds(name);
    seeds.iter().for_each(|seed| target(seed));
    let config =
        Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let cases = (any::<Index>(), vec(damage(), 1..5));
    let outcome = TestRunner::new(config).run(&cases, |(seed, damages)| {
        let mut input = seed.get(&seeds).clone();
        damages.iter().for_each(|damage| damage.apply(&mut input, &seeds));
        target(&input);
        Ok(())
    });
    outcome.unwrap();
}

fn seeds(name: &str) -> Vec<Vec<u8>> {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../seeds").join(name);
    let mut paths: Vec<_> = fs::read_dir(directory).unwrap().map(|it| it.unwrap().path()).collect();
    paths.sort();
    paths.iter().map(|path| fs::read(path).unwrap()).collect()
}

#[derive(Clone, Debug)]
struct Damage {
    place: Index,
    removed: usize,
    added: Addition,
}

#[derive(Clone, Debug)]
enum Addition {
    Bytes(Vec<u8>),
    Excerpt { seed: Index, start: Index, length: usize },
}

fn damage() -> impl Strategy<Value = Damage> {
    let byte =
        || prop_oneof![any::<u8>(), prop::sample::select(&b"\0\xff\x7f\r\n '\"\\$#:,0-"[..])];
    let bytes = |count| vec(byte(), count).prop_map(Addition::Bytes);
    let excerpt = (any::<Index>(), any::<Index>(), 1..80_usize)
        .prop_map(|(seed, start, length)| Addition::Excerpt { seed, start, length });
    let change = prop_oneof![
        4 => (Just(1), bytes(1..2)),
        2 => (0..8_usize, bytes(0..5)),
        2 => (0..40_usize, excerpt),
        1 => (Just(usize::MAX), bytes(0..1)),
    ];
    (any::<Index>(), change).prop_map(|(place, (removed, added))| Damage { place, removed, added })
}

impl Damage {
    fn apply(&self, input: &mut Vec<u8>, seeds: &[Vec<u8>]) {
        let added = match &self.added {
            Addition::Bytes(bytes) => bytes,
            Addition::Excerpt { seed, start, length } => {
                let seed = seed.get(seeds);
                let rest = &seed[start.index(seed.len() + 1)..];
                &rest[..rest.len().min(*length)]
            }
        };
        let start = self.place.index(input.len() + 1);
        let end = start.saturating_add(self.removed).min(input.len());
        input.splice(start..end, added.iter().copied());
    }
}
