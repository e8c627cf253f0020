//! The YAML that users give: what passes, what it means, and what an error may say.

use std::collections::BTreeMap;

use crate::{ConfigScope, K3sConfig, check_manifests, check_registries};

const OBJECT: &str = "apiVersion: v1\nkind: ConfigMap\n";

fn registries(text: &str) -> Result<(), String> {
    check_registries(text).map_err(|error| error.to_string())
}

fn manifest(text: &str) -> Result<(), String> {
    check_manifests(&BTreeMap::from([("app".into(), text.into())])).map_err(|it| it.to_string())
}

/// What the host gets, or all that the plan says against it.
fn config(text: &str) -> Result<String, String> {
    let config: K3sConfig = text.parse().map_err(|error| format!("{error}"))?;
    match config.problems(ConfigScope::Server, &[]) {
        problems if problems.is_empty() => Ok(config.to_string()),
        problems => Err(problems.join("\n")),
    }
}

fn auth(text: &str) -> String {
    format!("configs:\n  a.example:\n    auth:\n      {}\n", text.replace('\n', "\n      "))
}

#[test]
fn a_secret_that_lacks_its_quotes_is_refused_and_no_piece_of_it_is_shown() {
    let anywhere = [
        "KEY: !hunter2",
        "KEY: !hunter2 rest",
        "KEY: !!hunter2",
        "KEY: !a!hunter2",
        "KEY: ! hunter2",
        "KEY: !hunter2 {a: b}",
        "KEY: *hunter2",
        "KEY: @hunter2",
        "KEY: |hunter2",
        "KEY: \"hunter2",
        "KEY: \"ab\"hunter2",
        "KEY: \"\\hunter2\"",
        "KEY: ab: hunter2",
        "KEY: ab\nhunter2",
        "KEY: hunter2\nKEY: hunter2",
        "{KEY: ab,hunter2: c,hunter2: d}",
        "{KEY: ab}hunter2}",
        "KEY: {{hunter2}}",
    ];
    let in_settings = [
        "{KEY:hunter2}",
        "{KEY: ab,hunter2}",
        "{KEY: äb, hunter2 }",
        "{KEY: ab,hunter2: c}",
        "{KEY: ab,KEYhunter2: c}",
        "KEY: ab\nhunter2: c",
        "KEY:hunter2: c",
        "KEY=hunter2: c",
        "KEY hunter2: c",
        "KEY: #hunter2",
        "KEY: &hunter2",
        "KEY: !!int hunter2",
    ];
    let mut errors = Vec::new();
    for text in anywhere {
        errors.push((text, manifest(&format!("{OBJECT}{}", auth(text))).expect_err(text)));
    }
    for text in anywhere.into_iter().chain(in_settings) {
        errors.push((text, registries(&auth(&text.replace("KEY", "password"))).expect_err(text)));
        errors.push((text, config(&text.replace("KEY", "etcd-s3-secret-key")).expect_err(text)));
    }
    for text in [
        "configs: {'https://me:hunter2@a.example': {auth: a}}",
        "configs: {a.example: {auth: {password: ab}},hunter2: c}",
        "configs: {a.example: {auth: {password: [hunter2]}}}",
        "mirrors: {hunter2@a.example: {endpoint: a}}",
        "auths: {a.example: {password: ab,hunter2: c}}",
    ] {
        errors.push((text, registries(text).expect_err(text)));
    }
    for (text, error) in errors {
        assert!(!error.contains("unter2") && !error.contains('@'), "{text}: {error}");
        assert!(error.contains("line "), "{text}: {error}");
    }
}

#[test]
fn an_error_says_where_and_why() {
    let takes = "configs.a.example.auth accepts username, password, auth, identity_token, but not";
    for (text, expected) in [
        ("pasword: a", format!("line 4, column 7: {takes} `pasword`")),
        ("identityToken: a", format!("line 4, column 7: {takes} `identityToken`")),
        ("ca_file: a", format!("line 4, column 7: {takes} `ca_file`")),
        ("username: a\nemail: b", format!("line 5, column 7: {takes} the key after `username` (")),
        ("{password: a,b}", "line 4, column 20: this text is read as a key with no value".into()),
        ("password: !secret", "unknown YAML tag; put quotes around a value".into()),
        ("password: #a", "line 4, column 7: `password` is empty; put quotes".into()),
        (
            "auth: a\nauth: b",
            "line 5, column 7: duplicate key, first set at line 4, column 7".into(),
        ),
    ] {
        let error = registries(&auth(text)).unwrap_err();
        assert!(error.contains(&expected), "{error}");
    }
    for (text, expected) in [
        (
            "v: 1\ntls_san: [a]",
            "line 2, column 1: `tls_san` is not a k3s setting. Did you mean `tls-san`?",
        ),
        ("v: 1\nbrand-new: a", "line 2, column 1: the key after `v` (not shown"),
        ("v: 1\n---\nv: 2", "line 3, column 1: expected one YAML document"),
        ("kubelet-arg:\n\t- a", "a tab is not allowed here"),
        ("```yaml\nv: 1\n```", "a Markdown code fence"),
        ("log: .inf", "line 1, column 6: this cannot be read as a number"),
    ] {
        let error = config(text).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
    let error = manifest(&format!("{OBJECT}---\n---\nkind: Pod")).unwrap_err();
    assert_eq!(error, "app: line 5, column 1: this document lacks apiVersion or kind");
}

#[test]
fn quoted_secrets_anchors_and_known_tags_pass() {
    for text in [
        "password: '!a,b #c'",
        "{password: \"a,b\", username: }",
        "{\"password\":\"a\",\"auth\":null}",
        "password: !!str 0123 # a comment",
        "password: ! 'a'",
        "username: &name a\npassword: *name",
        "!!merge <<: {username: a}\npassword: b",
    ] {
        assert_eq!(registries(&auth(text)), Ok(()), "{text}");
    }
}

#[test]
fn a_config_that_an_earlier_release_stored_still_parses() {
    for text in ["log: !a b", "{log: a,b}", "write-kubeconfig-mode: 420", "vpn-auth: #a"] {
        assert!(text.parse::<K3sConfig>().is_ok() && config(text).is_err(), "{text}");
    }
    let stored: K3sConfig = serde_json::from_str(r#"{"v":1}"#).unwrap();
    assert!(stored == "v: 1".parse().unwrap());
    assert_eq!(serde_json::to_string(&stored).unwrap(), r#"{"v":1}"#);
}

#[test]
fn large_and_unusual_manifests_pass() {
    let keys =
        |count, value| (0..count).map(|n| format!("  key{n}: {value}\n")).collect::<String>();
    for text in [
        format!("{OBJECT}a: &a b\ndata:\n{}", keys(60_000, "*a")),
        format!("{OBJECT}a: &a {{b: c}}\ndata:\n{}", keys(11_000, "{<<: *a}")),
        format!("{OBJECT}---\n").repeat(3000),
        format!("{OBJECT}data:\n{}", keys(200_000, "a value of some length")),
        format!("{OBJECT}spec: {}{}", "[".repeat(150), "]".repeat(150)),
        format!("{OBJECT}data: [\n{}a]", "# a comment\n".repeat(2000)),
        format!(
            "{OBJECT}data: {{9000: a, true: b, c}}\nenum:\n- =\nlist: [\n  a\n]\nb: !!binary /w=="
        ),
        "<<: {apiVersion: v1, kind: List}".into(),
    ] {
        assert_eq!(manifest(&text), Ok(()));
    }
}

#[test]
fn a_limit_is_named_before_anything_is_expanded() {
    let bomb = |seed: &str| {
        let level = |n| format!("a{}: &a{} [{}]\n", n + 1, n + 1, format!("*a{n},").repeat(10));
        format!("a0: &a0 {seed}\n{}", (0..30).map(level).collect::<String>())
    };
    for (text, in_manifest, in_settings) in [
        (bomb("[]"), "5000000 keys and values", "250000 keys and values"),
        (bomb(&"a".repeat(1000)), "32 MiB", "1 MiB"),
        ("#".repeat(33 << 20), "32 MiB", "1 MiB"),
        ("[".repeat(100_000), "200 levels of nesting", "64 levels of nesting"),
        ("- ".repeat(100_000), "200 levels of nesting", "64 levels of nesting"),
    ] {
        for (outcome, limit) in [
            (manifest(&text), in_manifest),
            (registries(&text), in_settings),
            (config(&text).map(drop), in_settings),
        ] {
            let error = outcome.unwrap_err();
            assert!(error.contains(&format!("exceeds the limit of {limit}")), "{error}");
        }
    }
    assert_eq!(config(&format!("log: {}", "a".repeat((1 << 20) - 5))).map(drop), Ok(()));
}

#[test]
fn a_file_mode_reaches_k3s_as_the_octal_digits_that_were_meant() {
    let written = |mode| config(&format!("write-kubeconfig-mode: {mode}"));
    for (mode, expected) in [
        ("644", "644"),
        ("'644'", "\"644\""),
        ("0640", "\"0640\""),
        ("'0640'", "\"0640\""),
        ("0o644", "\"0644\""),
        ("'0o600'", "\"0600\""),
        ("'0420'", "\"0420\""),
    ] {
        assert_eq!(written(mode), Ok(format!("write-kubeconfig-mode: {expected}\n")));
    }
    for (mode, cause) in [
        ("420", "you probably mean \"0644\""),
        ("416", "you probably mean \"0640\""),
        ("384", "you probably mean \"0600\""),
        ("64", "the unusual mode 0064"),
        ("0x1a4", "must be an octal mode"),
        ("0o648", "must be an octal mode"),
        ("6440", "must be an octal mode"),
        ("rw-r--r--", "must be an octal mode"),
    ] {
        assert!(written(mode).unwrap_err().contains(cause), "{mode}");
    }
}

#[test]
fn a_text_that_looks_like_a_number_keeps_its_spelling() {
    for text in ["1.10", "1.0", "1e3", "0x1F", "1_000", "no"] {
        let written = config(&format!("etcd-s3-bucket: {text}\ntls-san: [{text}]"));
        assert_eq!(written, Ok(format!("etcd-s3-bucket: \"{text}\"\ntls-san:\n- \"{text}\"\n")));
    }
    assert_eq!(config("etcd-s3-bucket: 12\nv: 0x2"), Ok("etcd-s3-bucket: 12\nv: 2\n".into()));
}
