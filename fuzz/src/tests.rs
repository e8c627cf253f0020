//! The same checks without a fuzzer: on the seeds, and on seeded damage to them.

use std::fs;
use std::panic::catch_unwind;
use std::path::Path;

use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};

const MUTANTS: usize = 1000;
const SYNTAX: &[u8] = b"\n\t -:,=#&*!|>[]{}\"'\\%@/.019e\0\x91\xc3";

fn damage(input: &mut Vec<u8>, donor: &[u8], random: &mut StdRng) {
    let mut span = |length: usize| {
        let start = random.random_range(0..=length);
        start..length.min(start + random.random_range(0..12))
    };
    let (place, piece) = (span(input.len()), span(donor.len()));
    match random.random_range(0..3) {
        0 => input.insert(place.start, *SYNTAX.choose(random).unwrap()),
        1 => drop(input.drain(place)),
        _ => drop(input.splice(place, donor[piece].iter().copied())),
    }
}

fn holds(target: &str, check: fn(&[u8]) -> bool) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("seeds").join(target);
    let mut seeds: Vec<_> =
        folder.read_dir().unwrap().map(|file| fs::read(file.unwrap().path()).unwrap()).collect();
    seeds.sort();
    let is_taken = |input: &[u8]| {
        catch_unwind(|| check(input)).unwrap_or_else(|_| panic!("on {}", input.escape_ascii()))
    };
    for seed in &seeds {
        assert!(is_taken(seed), "the seed {} is refused", seed.escape_ascii());
    }
    let (mut random, mut taken) = (StdRng::seed_from_u64(9), 0);
    for _ in 0..MUTANTS {
        let mut input = seeds.choose(&mut random).unwrap().clone();
        for _ in 0..random.random_range(1..4) {
            damage(&mut input, seeds.choose(&mut random).unwrap(), &mut random);
        }
        taken += usize::from(is_taken(&input));
    }
    assert!((10..MUTANTS).contains(&taken), "{taken} mutants were taken");
}

macro_rules! tests {
    ($($target:ident),*) => {$(
        #[test]
        fn $target() {
            holds(stringify!($target), crate::$target);
        }
    )*};
}

tests!(values, properties, patches, tokens, dsns, k3s_config, clouds);
