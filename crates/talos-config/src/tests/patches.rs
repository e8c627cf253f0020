//! What talosctl cannot judge: our messages, what we accept beyond it, and the rules of newer releases.

use serde_json::json;

use super::support::*;
use crate::{Contract, MachineConfig, Patch};

fn warnings(config: &mut MachineConfig, patch: &str) -> Vec<String> {
    config.apply(&Patch::parse(patch).unwrap()).unwrap().iter().map(ToString::to_string).collect()
}

fn document(kind: &str, rest: &str) -> String {
    format!("apiVersion: v1alpha1\nkind: {kind}\n{rest}\n")
}

#[test]
fn parsing_names_the_line_the_path_and_the_near_key() {
    for (patch, expected) in [
        (
            "machine:\n  instal:\n    disk: a",
            "line 2: machine.instal: unknown key; did you mean `install`?",
        ),
        (
            "machine:\n  certsans: []",
            "line 2: machine.certsans: unknown key; did you mean `certSANs`?",
        ),
        (
            "machine:\n  hostname: a",
            "line 2: machine.hostname: unknown key; does it belong under `network`?",
        ),
        ("machin: {}", "line 1: machin: unknown key; did you mean `machine`?"),
        (
            "machine:\n  files:\n    - permissions: '0644'",
            "line 3: machine.files[0].permissions: expected a file mode without quotes, such as 0o644 or 420",
        ),
        (
            "machine:\n  sysctls:\n    vm.swappiness: [1]",
            "line 3: machine.sysctls[\"vm.swappiness\"]: expected text, but found a list",
        ),
        (
            "machine:\n  features: {kubePrism: {port: 1.5}}",
            "line 2: machine.features.kubePrism.port: expected a whole number, without quotes",
        ),
        ("machine:\n  type: a\n  type: b", "line 3: type: this key is repeated"),
        (
            "machine:\n  install:\n    $$patch: delete",
            "line 3: machine.install.$$patch: unknown key; the only directive is `$patch: delete`, with one `$`",
        ),
        (
            "machine:\n  instal:\n    $patch: delete",
            "line 3: machine.instal: unknown key to delete; did you mean `install`?",
        ),
        (
            "machine:\n  token: {{ token }}",
            "line 2: a key must be text; is a `{{ template }}` left unfilled?",
        ),
        (
            "machine:\n  certSANs:\n    - !10.0.0.0/8",
            "line 3: unknown YAML tag; put quotes around a value that starts with `!`",
        ),
        ("machine: {}\n\0cluster: {}", "line 2: invalid YAML: a NUL character"),
        (
            "```yaml\ndebug: true",
            "line 1: invalid YAML: this is a Markdown code fence; take it out",
        ),
        ("patches/a.yaml", "line 1: expected a mapping, such as `machine:` and its settings"),
        (
            "machine:\n  env: {\n  a: b}",
            "line 3: invalid YAML: invalid indentation; inside brackets, braces or quotes, indent each further line more than the key",
        ),
        (
            "machine:\n  type:\u{a0}worker\n  token: a",
            "line 3: invalid YAML: mapping values are not allowed in this context; this line or the one before has a no-break space, which is not a space in YAML",
        ),
        ("kind: LinkConfig", "line 1: this document has a `kind` but no `apiVersion: v1alpha1`"),
        (
            &document("LinkConfig", "name: eth0\nmut: 1"),
            "line 4: LinkConfig/eth0.mut: unknown key; did you mean `mtu`?",
        ),
        (
            &document("HostnameConfig", "auto: false"),
            "line 3: HostnameConfig.auto: expected one of off, talos-addr, stable",
        ),
        (
            "- op: add\n  path: /machine/instal/disk\n  value: a",
            "line 1: /machine/instal/disk: unknown key; did you mean `install`?",
        ),
        (
            "- {op: remove, path: /debug}\n- {op: add, path: /debug}",
            "line 2: `add` needs a `value`",
        ),
    ] {
        assert_eq!(Patch::parse(patch).unwrap_err().to_string(), expected);
    }
}

#[test]
fn a_patch_that_fails_names_its_line_and_changes_nothing() {
    let admission = "cluster:\n  clusterName: new\n  apiServer:\n    admissionControl:\n";
    for (patch, expected) in [
        (
            format!(
                "{admission}      - name: PodSecurity\n        configuration:\n          kind: [a]"
            ),
            "line 7: cluster.apiServer.admissionControl[0].configuration.kind: cannot merge a list into text; remove that first with `$patch: delete`",
        ),
        (
            format!("{admission}      - name: Other\n        $patch: delete"),
            "line 6: cluster.apiServer.admissionControl[0]: there is nothing here to delete: no item has that `name`",
        ),
        (
            "- {op: remove, path: /debug}\n- {op: add, path: /machine/files/-, value: {}}".into(),
            "line 2: /machine/files/-: the config has nothing at /machine/files",
        ),
        (
            "- {op: add, path: /machine/time, value: {server: a}}\n- {op: remove, path: /debug}"
                .into(),
            "line 1: machine.time.server: unknown key; did you mean `servers`?",
        ),
        (
            ["LinkConfig", "BondConfig"].map(|kind| document(kind, "name: a")).join("---\n"),
            "line 5: BondConfig/a: has the same name as a LinkConfig document",
        ),
        (
            "debug: true\n---\ndebug: true".into(),
            "line 3: the main document (`machine`, `cluster`) appears a second time; merge the \
             two",
        ),
    ] {
        let mut config = control_plane(Contract::V1_12);
        assert_eq!(config.apply(&Patch::parse(&patch).unwrap()).unwrap_err().to_string(), expected);
        assert_eq!(text(&config), text(&control_plane(Contract::V1_12)));
    }
}

#[test]
fn errors_hold_no_value() {
    for patch in [
        "machine: {ca: {key: hunter2}}",
        "machine: {token:hunter2}",
        "machine: {env: {TOKEN=hunter2: [a]}}",
        "machine: {tokne: hunter2}",
        "machine: {token: [hunter2]}",
        "machine: {token: \"hunter2}",
        "machine: {token: !hunter2 }",
        "machine: {token: *hunter2}",
        "machine: {install: {wipe: hunter2}}",
        "machine: {files: [{content: hunter2, $patch: delete}]}",
        "hunter2",
        "[hunter2]",
        "[{op: hunter2}]",
        "[{op: add, path: [hunter2], value: 1}]",
        "[{op: test, path: /machine/token, value: hunter2}]",
        "[{op: add, path: /machine/ca/key, value: hunter2}]",
    ] {
        let error = try_patched(control_plane(Contract::V1_12), &[patch]).unwrap_err();
        assert!(!format!("{error} {error:?}").contains("hunter2"), "{error}");
    }
}

#[test]
fn a_secret_that_lacks_its_quotes_is_refused_and_no_piece_of_it_is_shown() {
    let auth =
        |rest| format!("machine: {{registries: {{config: {{a.example: {{auth: {rest}}}}}}}}}");
    let block = "machine:\n  registries:\n    config:\n      a.example:\n        auth:\n          ";
    for patch in [
        auth("{password:hunter2}"),
        auth("{password: ab,hunter2}"),
        auth("{password: ab, hunter2 }"),
        auth("{password: ab,hunter2:}"),
        auth("{password: ab,hunter2: c}"),
        auth("{password: ab,hunter2: c,hunter2: d}"),
        auth("{password: ab,passwordhunter2: c}"),
        auth("{password: ab},hunter2: {c: d}"),
        auth("{password: ab,hunter2: {<<: c}}"),
        auth("{password: &hunter2}"),
        auth("!hunter2 {password: ab}"),
        format!("{block}password: ab\n          hunter2: c"),
        format!("{block}password hunter2: c"),
        "# für\nmachine: {env: {TOKEN: äb,hunter2}}".into(),
        "machine: {nodeLabels: {a: b,hunter2!}}".into(),
        "machine: {registries: {config: {'https://me:hunter2@a.example': []}}}".into(),
        "machine: {registries: {config: {hunter2@a.example: []}}}".into(),
        document("RegistryAuthConfig", "name: a.example\n  password:hunter2\nusernme: a"),
        "[{op: add, path: /machine/env, value: {TOKEN: ab,hunter2}}]".into(),
        "[{op: add, path: /machine/time, value: {disabled: true,hunter2: c}}]".into(),
        "[{op: add, path: /machine/token hunter2, value: a}]".into(),
        "[{op: add, path: /machine/token/hunter2, value: a}]".into(),
        "[{op: add, path: /machine/env/TOKEN=a/hunter2, value: a}]".into(),
        "[{op: remove, path: /machine/hunter2}]".into(),
    ] {
        let error = try_patched(control_plane(Contract::V1_12), &[&patch]).unwrap_err();
        assert!(error.line.is_some() && !format!("{error:?}").contains("hunter2"), "{error}");
    }
    let error = Patch::parse("machine:\n  token: @hunter2").unwrap_err();
    assert!(!error.to_string().contains('@'), "{error}");
}

#[test]
fn a_key_that_is_not_shown_is_found_by_its_line_and_its_neighbour() {
    for (patch, expected) in [
        (
            "machine:\n  type: worker\n  brandNew: a",
            "line 3: machine: unknown key after `type` (not shown, as it may be part of a secret)",
        ),
        (
            "machine:\n  kubelet: {extraArgs: {feature-gates: A=true,B=true}}",
            "line 2: the text at column 47 is read as a key with no value; put a space after each `:`, and quotes around a value that has a comma",
        ),
    ] {
        assert_eq!(Patch::parse(patch).unwrap_err().to_string(), expected);
    }
    for valid in [
        "machine: {env: {A: , 'B' : b}, certSANs: [c, d]}",
        "{\"machine\":{\"env\":{\"A\":\"a\"}}}",
    ] {
        Patch::parse(valid).unwrap();
    }
}

#[test]
fn json6902_reaches_the_main_document_among_others() {
    let config = patched(
        Contract::V1_12,
        &[
            "[{op: replace, path: /machine/install/disk, value: /dev/sdb}, {op: add, path: /cluster/extraManifests/-, value: a}]",
        ],
    );
    let documents = data(&text(&config));
    assert_eq!(
        (config.install_disk(), &documents[0]["cluster"]["extraManifests"]),
        (Some("/dev/sdb"), &json!(["a"]))
    );
    assert_eq!(
        documents[1],
        json!({ "apiVersion": "v1alpha1", "kind": "HostnameConfig", "auto": "stable" })
    );
}

#[test]
fn an_unknown_kind_passes_with_its_spelling_and_a_warning() {
    let mut config = control_plane(Contract::V1_12);
    let first = document("HostnamConfig", "name: a\nrelease: 1.10\nmode: 0644\nlist:\n    - x");
    assert_eq!(
        warnings(&mut config, &first),
        ["line 1: HostnamConfig/a: unknown document kind, so only the node can validate it; did \
          you mean `HostnameConfig`?"]
    );
    warnings(&mut config, &document("HostnamConfig", "name: a\nlist: [z]"));
    assert!(text(&config).ends_with(&format!("---\n{first}    - z\n")));
    warnings(&mut config, &document("HostnamConfig", "name: a\n$patch: delete"));
    assert_eq!(config.digest(), control_plane(Contract::V1_12).digest());
}

#[test]
fn surprises_are_warnings() {
    let mut config = control_plane(Contract::V1_11);
    assert_eq!(
        warnings(&mut config, &document("HostnameConfig", "$patch: delete")),
        ["line 1: HostnameConfig: the config has no such document, so nothing is deleted"]
    );
    assert_eq!(config.documents.len(), 1);
    assert_eq!(
        warnings(
            &mut config,
            &document("VolumeConfig", "name: V\nprovisioning: {minSize: 1GB, maxSize: 2GB}")
        ),
        [""; 0]
    );
    assert_eq!(
        warnings(&mut config, &document("VolumeConfig", "name: V\nprovisioning: {maxSize: 50%}")),
        [
            "line 4: VolumeConfig/V.provisioning.minSize: is cleared, as in Talos, because the \
             patch changes this document without this field; repeat the field in the patch to \
             keep it",
            "line 4: VolumeConfig/V.provisioning.maxSize: Talos ignores a percentage that \
             patches an absolute size; delete the size first",
        ]
    );
}

#[test]
fn newer_contracts_have_their_own_rules() {
    let args = [
        "machine: {kubelet: {extraArgs: {a: x, b: [x, z]}}}",
        "machine: {kubelet: {extraArgs: {a: '', b: [w]}}}",
    ];
    let config = patched(Contract::V1_13, &args);
    assert_eq!(
        config.main().at("machine.kubelet.extraArgs").to_json(),
        json!({ "a": "", "b": ["w"] })
    );

    let rules = ["rules: [{image: a, skip: true}, {image: b}]", "rules: [{image: a, deny: true}]"];
    let config = try_patched(
        control_plane(Contract::V1_13),
        &rules.map(|rules| document("ImageVerificationConfig", rules)),
    );
    let rules = config.unwrap().document("ImageVerificationConfig").key("rules").to_json();
    assert_eq!(rules, json!([{ "image": "a", "deny": true }, { "image": "b" }]));

    let twice = ["podSubnets: [10.1.0.0/16]", "dnsDomain: lab.local"]
        .map(|rest| document("KubeNetworkConfig", rest))
        .join("---\n");
    let reread = MachineConfig::parse(&text(&control_plane(Contract::V1_14))).unwrap();
    let network = try_patched(reread, &[twice]).unwrap().document("KubeNetworkConfig").to_json();
    assert_eq!(
        (&network["podSubnets"], &network["dnsDomain"]),
        (&json!(["10.1.0.0/16"]), &json!("lab.local"))
    );
}

#[test]
fn any_text_survives_being_written() {
    use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};

    let pieces = [
        "a", " ", "\n", "\n", "\t", "\r", ": ", "#", "- ", "'", "\"", "\\", "---", "|", "1", "😀",
        "\u{feff}", "\0", "é",
    ];
    let mut rng = StdRng::seed_from_u64(7);
    let mut texts: Vec<String> = (0..400)
        .map(|_| (0..rng.random_range(1..6)).map(|_| *pieces.choose(&mut rng).unwrap()).collect())
        .collect();
    texts.push("long ".repeat(100));
    let items: Vec<_> =
        texts.iter().map(|text| json!({ text: text, "list": [text, [text]] })).collect();
    let patch = json!({ "machine": { "kubelet": { "extraConfig": { "items": items } } } });
    let escaped = patch.to_string().replace('\u{feff}', "\\ufeff");
    let written = text(&patched(Contract::V1_11, &[&escaped]));

    // An empty JSON6902 patch makes talosctl read the text and write it again.
    let rewritten = Bench::new().patch(&written, &["[]"]).unwrap();
    for text in [written, rewritten] {
        let read = data(&text)[0]["machine"]["kubelet"]["extraConfig"]["items"].clone();
        items.iter().enumerate().for_each(|(index, item)| assert_eq!(read[index], *item));
    }
}
