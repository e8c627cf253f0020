//! Patches through both talosctl and us: the same verdict, and the same config.

use super::{arbitrary::Arbitrary, support::*};
use crate::{Contract, MachineConfig, Patch};

/// talosctl reads the result of a JSON6902 patch as a config only when a strategic patch follows.
const NOTHING: &str = "machine: null\n";

fn theirs(bench: &Bench, base: &MachineConfig, patches: &[String]) -> Result<String, String> {
    let mut output = bench.patch(&text(base), &[patches, &[NOTHING.into()]].concat())?;
    output.pop(); // talosctl ends its output with a line break of its own.
    Ok(output)
}

fn compare(bench: &Bench, base: &MachineConfig, patches: &[String]) -> Result<(), String> {
    match (try_patched(base.clone(), patches), theirs(bench, base, patches)) {
        (Ok(ours), Ok(theirs)) => {
            let (our_text, read) = (text(&ours), MachineConfig::parse(&theirs).unwrap());
            match our_text.lines().zip(theirs.lines()).position(|(ours, theirs)| ours != theirs) {
                None if data(&our_text) == data(&theirs) && read.digest() == ours.digest() => {
                    Ok(())
                }
                line => {
                    let around = |text: &str| {
                        text.lines()
                            .skip(line.unwrap_or(0).saturating_sub(4))
                            .take(8)
                            .collect::<Vec<_>>()
                            .join("\n")
                    };
                    Err(format!("ours:\n{}\ntalosctl's:\n{}", around(&our_text), around(&theirs)))
                }
            }
        }
        (Err(_), Err(_)) => Ok(()),
        (Ok(_), Err(error)) => Err(format!("only talosctl refuses: {error}")),
        (Err(error), Ok(_)) => Err(format!("only we refuse: {error}")),
    }
}

/// Compares a series in one run of talosctl, and on a difference finds the patch that makes it.
fn assert_agree(bench: &Bench, base: &MachineConfig, patches: &[String]) {
    if compare(bench, base, patches).is_err() {
        for end in 1..=patches.len() {
            if let Err(difference) = compare(bench, base, &patches[..end]) {
                panic!("{difference}\n\nafter this patch:\n{}", patches[end - 1]);
            }
        }
    }
}

fn seeded_series(seeds: std::ops::Range<u64>, with_documents: bool) {
    const LENGTH: usize = 16;
    let bench = Bench::new();
    let (mut applied, mut refused) = (0, 0);
    for seed in seeds {
        let contract = if with_documents { Contract::V1_12 } else { Contract::V1_11 };
        let base = crate::generate(&input(contract, TYPES[usize::from(seed % 4 == 0)])).unwrap();
        let (mut arbitrary, mut config, mut series) =
            (Arbitrary::new(seed), base.clone(), Vec::new());
        for _ in 0..LENGTH {
            series.push(arbitrary.patch(&config, with_documents));
            if Patch::parse(series.last().unwrap()).and_then(|patch| config.apply(&patch)).is_err()
            {
                assert_agree(&bench, &base, &series);
                series.pop();
                refused += 1;
            }
        }
        assert_agree(&bench, &base, &series);
        applied += series.len();
    }
    println!("{applied} patches applied and {refused} refused alike");
    assert!(applied >= 250 && refused >= 10);
}

/// `SLIPWAY_SEEDS=500` searches further than the default.
fn seeds(first: u64) -> std::ops::Range<u64> {
    first..first + std::env::var("SLIPWAY_SEEDS").map_or(20, |count| count.parse().unwrap())
}

#[test]
fn seeded_patches_of_the_main_document() {
    seeded_series(seeds(0), false);
}

#[test]
fn seeded_patches_of_several_documents() {
    seeded_series(seeds(1_000_000), true);
}

#[test]
fn every_field_of_every_kind() {
    let (bench, mut arbitrary) = (Bench::new(), Arbitrary::exhaustive(1));
    let mut patch = || {
        let documents =
            Arbitrary::kinds().into_iter().map(|kind| arbitrary.document(kind, Some(kind)));
        [documents.collect::<Vec<_>>().join("---\n"), arbitrary.main()].join("---\n")
    };
    let (base, series) = (control_plane(Contract::V1_12), [patch(), patch(), patch()]);
    try_patched(base.clone(), &series).unwrap();
    (1..=series.len()).for_each(|end| assert_agree(&bench, &base, &series[..end]));
}

#[test]
fn yaml_as_people_write_it() {
    let (bench, base) = (Bench::new(), control_plane(Contract::V1_11));
    for patch in [
        "\u{feff}machine:\r\n  files:\r\n    - content: |\r\n        a\r\n        b\r\n      path: /var/a\r\n",
        "%YAML 1.1\n---\n# nothing\n---\nmachine:\n  token: >-\n    folded\n    text\n...\n",
        "machine:\n  sysctls: &shared {a: 1, b: 2}\n  sysfs:\n    b: 3\n    <<: *shared\n  env: *shared\n",
        "machine:\n  certSANs: [\n    a,\n    b,\n  ]\n",
        "machine:\n  sysctls: {\n    a: b\n  }\n",
        "machine:\n  token: \"two\n   lines\"\n",
        "machine:\n  token: &t a\n---\napiVersion: v1alpha1\nkind: HostnameConfig\nhostname: *t\n",
        "{\n\t\"machine\": {\"token\":\"a\\u00e9\",\n\t\t\"certSANs\":[\"a\"]}\n}",
        "machine:\n  token: !!str 010\n  env: {A: !!binary aGk=, B: ~, 1: 2}\n  certSANs: [a, null, '']\n",
        "machine:\n  token:\ta\t# tabs\n",
        "machine:\n  kubelet:\n    extraConfig:\n      a: {z: 1, a10: 1, a9: 1, a_: 1, 9a: 1, 9-: 1, '09': 1, Z: 1}\n",
        "cluster:\n  network: {podSubnets: []}\n  apiServer: {auditPolicy: {}}\n",
        "machine:\n  install:\n    <<: {disk: /dev/sdb}\n",
        "machine:\n\ttoken: a\n",
        "machine: {}\n---\nmachine: {}\n",
        "{}\n",
        "# only a comment\n",
        "[]\n",
        "- {op: copy, from: /machine/token, path: /cluster/clusterName}\n- {op: test, path: /debug, value: false}\n",
        "- {op: move, from: /cluster/apiServer/certSANs, path: /machine/certSANs}\n",
        "- {op: test, path: /debug, value: true}\n",
    ] {
        assert_agree(&bench, &base, &[patch.into()]);
    }
    let endpoints = ["https://a.example/k8s?a=b", "https://b.example:6443", "https://c.example/"];
    assert_agree(
        &bench,
        &base,
        &endpoints.map(|url| format!("cluster:\n  controlPlane:\n    endpoint: {url}")),
    );
    let fills_an_empty_list = [
        "[{op: add, path: /machine/files, value: []}]",
        "[{op: add, path: /machine/files/-, value: {}}]",
    ];
    try_patched(base.clone(), &fills_an_empty_list).unwrap();
    assert_agree(&bench, &base, &fills_an_empty_list.map(String::from));
}

mod conformance {
    use super::*;

    #[test]
    #[ignore = "needs CONFORMANCE_DIR"]
    fn patches_from_public_repositories() {
        let dir = conformance_dir();
        let (bench, mut count) = (Bench::new(), 0);
        for file in
            std::fs::read_dir(dir.join("patches")).unwrap().map(|entry| entry.unwrap().path())
        {
            if file.extension().is_some_and(|extension| extension == "md") {
                continue;
            }
            count += 1;
            let patch = [std::fs::read_to_string(&file).unwrap()];
            for base in [Contract::V1_11, Contract::V1_12].map(control_plane) {
                // talosctl refuses JSON6902 beside a second document, so it judges the main one alone.
                let is_json = data(&patch[0])[0].is_array();
                let judged = MachineConfig {
                    documents: base.documents[..if is_json { 1 } else { base.documents.len() }]
                        .to_vec(),
                    ..base.clone()
                };
                compare(&bench, &judged, &patch)
                    .unwrap_or_else(|difference| panic!("{file:?}: {difference}"));

                let Ok(judged) = try_patched(judged, &patch) else { continue };
                let whole = try_patched(base.clone(), &patch).unwrap();
                assert!(
                    whole.main() == judged.main() && whole.documents.len() >= base.documents.len()
                );
                // A file without an `op` passes talosctl, and then stops the node's boot.
                let mut found = errors(&whole);
                found.retain(|error| !error.starts_with("machine.files[0].op"));
                assert_eq!(found.is_empty(), bench.validate(&whole).is_ok(), "{file:?}: {found:?}");
            }
        }
        assert!(count >= 26);
    }
}
