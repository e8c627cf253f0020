use super::support::*;
use crate::{Contract, MachineConfig, Patch, Schematic, Secrets};

fn refusal(text: &str) -> String {
    let error = Patch::parse(text).unwrap_err();
    assert_eq!(MachineConfig::parse(text).unwrap_err(), error);
    assert_eq!(Secrets::from_yaml(text).unwrap_err(), error);
    assert_eq!(Schematic::parse(text).unwrap_err(), error);
    error.message
}

#[test]
fn size_depth_and_aliases_are_bounded() {
    assert_eq!(refusal(&"#".repeat((32 << 20) + 1)), "exceeds the limit of 32 MiB");
    assert_eq!(refusal(&"- ".repeat(100_000)), "exceeds the limit of 64 levels of nesting");
    assert!(refusal(&"[".repeat(100_000)).contains("limit"));

    let chain = |first: &str, levels: usize, copies: usize| -> String {
        let level =
            |n: usize| format!("k{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(copies));
        format!("k0: &a0 {first}\n{}", (1..levels).map(level).collect::<String>())
    };
    assert!(
        refusal(&chain("a", 30, 9)).starts_with("exceeds the limit of 1000000 keys and values")
    );
    assert!(
        refusal(&chain(&"a".repeat(100_000), 4, 9))
            .starts_with("exceeds the limit of 32 MiB of text")
    );
    assert_eq!(refusal(&chain("a", 100, 1)), "exceeds the limit of 64 levels of nesting");
    assert_eq!(refusal("a: &a [*a]"), "an alias lies inside the value that it names");
}

#[test]
fn json6902_copies_are_bounded() {
    let start =
        format!("- {{op: add, path: /machine/env, value: {{a: {}}}}}\n", "a".repeat(100_000));
    let doublings: String = (0..40)
        .map(|n| format!("- {{op: copy, from: /machine/env, path: /machine/env/{n}}}\n"))
        .collect();
    let error = try_patched(control_plane(Contract::V1_12), &[start + &doublings]).unwrap_err();
    assert!(error.message.starts_with("exceeds the limit of 32 MiB"), "{error}");
}

#[test]
fn a_patch_of_megabytes_goes_through_whole() {
    let manifest =
        "apiVersion: v1\nkind: ConfigMap\ndata:\n  key: some text to fill the line\n---\n"
            .repeat(28_000);
    let patch = format!(
        "cluster:\n  inlineManifests:\n  - name: big\n    contents: |\n      {}",
        manifest.replace('\n', "\n      ")
    );
    assert!(manifest.len() > 2 << 20);
    let config =
        MachineConfig::parse(&text(&patched(Contract::V1_12, &[patch.trim_end_matches(' ')])))
            .unwrap();
    assert!(
        config.main().at("cluster.inlineManifests").items()[0].key("contents").text()
            == Some(&manifest)
    );
    assert_eq!(config.validate(), []);
}
