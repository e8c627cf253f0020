//! Random patches, as HCL expressions. A node takes each of them without a reboot.

use rand::Rng;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};

/// Texts that YAML writers quote, fold or escape in different ways.
const TEXTS: [&str; 16] = [
    "plain",
    "1.10",
    "010",
    "on",
    "true",
    "null",
    "12:30",
    "a: b",
    "# no comment",
    "it's \"quoted\"",
    " padded ",
    "größe",
    "two\nlines",
    "a script\n  with an indent\n",
    "a sentence that goes on for long enough to pass the eightieth column, and then some more words",
    "key: a value that needs quotes, and is also long enough to pass the eightieth column of its line",
];
const KEYS: [&str; 6] = ["a", "B", "eth10", "eth2", "x-1", "x_1"];

fn annotations(rng: &mut StdRng) -> Value {
    let count = rng.random_range(1..4);
    let entry = |_| {
        let key = format!("example.org/{}", KEYS.choose(rng).unwrap());
        (key, *TEXTS.choose(rng).unwrap())
    };
    (0..count).map(entry).collect()
}

/// A field of `machine`, and a value for it.
fn setting(rng: &mut StdRng) -> (&'static str, Value) {
    let number = rng.random_range(1024..65536).to_string();
    match rng.random_range(0..4) {
        0 => ("sysctls", json!({ "net.core.somaxconn": number })),
        1 => ("sysfs", json!({ "kernel.mm.ksm.pages_to_scan": number })),
        _ => ("nodeAnnotations", annotations(rng)),
    }
}

fn encoded(patch: &Value, rng: &mut StdRng) -> String {
    format!("{}({patch})", ["yamlencode", "jsonencode"].choose(rng).unwrap())
}

pub fn strategic(rng: &mut StdRng) -> String {
    let (field, value) = setting(rng);
    encoded(&json!({ "machine": { field: value } }), rng)
}

/// siderolabs' provider takes these only for a config of one document.
pub fn json6902(rng: &mut StdRng) -> String {
    let (field, value) = setting(rng);
    encoded(&json!([{ "op": "add", "path": format!("/machine/{field}"), "value": value }]), rng)
}

/// Up to three, for a config of contract `v1.MINOR`.
pub fn some(minor: u32, rng: &mut StdRng) -> Vec<String> {
    let count = rng.random_range(0..4);
    let any = |_| if minor < 12 && rng.random() { json6902(rng) } else { strategic(rng) };
    (0..count).map(any).collect()
}
