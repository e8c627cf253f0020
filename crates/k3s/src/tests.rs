use std::collections::BTreeMap;
use std::io::Write;
use std::process::{Command, Stdio};

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use crate::journal::{Verdict, judge};
use crate::script::Script;
use crate::startup::{Heartbeats, missing_component};
use crate::*;

fn seeded(cases: u32) -> ProptestConfig {
    ProptestConfig {
        cases,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    }
}

/// Pieces of what these parsers read, in any order.
fn fragments() -> impl Strategy<Value = String> {
    let pieces = [
        "K10",
        "::",
        ":",
        "@",
        "/",
        "?",
        "%",
        "%2",
        "(",
        ")",
        "[",
        "]",
        "tcp",
        "mysql://",
        "postgres://",
        "https://",
        ",",
        ".",
        "é",
        "\n",
        "- ",
        "&a ",
        "*a",
        "{",
        "+k3s",
        "v1.",
        "sha256:",
        "0",
        "abcdef",
        "=",
    ];
    prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..14).prop_map(|all| all.concat())
}

fn shell(script: &str) -> String {
    let mut sh = Command::new("sh").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    sh.stdin.take().unwrap().write_all(script.as_bytes()).unwrap();
    String::from_utf8(sh.wait_with_output().unwrap().stdout).unwrap()
}

proptest! {
    #![proptest_config(seeded(2000))]

    #[test]
    fn no_text_makes_a_parser_panic(text in prop_oneof![fragments(), ".*"]) {
        let _ = text.parse::<Token>().map(|token| token.password().is_ok());
        let _ = (text.parse::<K3sVersion>(), text.parse::<CaHash>(), text.parse::<Taint>());
        let _ = (text.parse::<K3sEndpoint>(), text.parse::<Bundle>(), check_endpoint(&text));
        let _ = (check_registries(&text), judge(&text));
        let _ = text.parse::<K3sConfig>().map(|config| config.problems(ConfigScope::Server, &[]));
    }

    #[test]
    fn any_text_survives_yaml(text in prop_oneof![fragments(), ".*", "[0-9a-fxob_.:+-]{1,6}"]) {
        let document = json!({ "list": [text], "map": { "a": text } });
        prop_assert_eq!(yaml::read::<Value>(&yaml::write(&document)).unwrap(), document);
    }

    #[test]
    fn a_mysql_password_needs_no_escaping(password in "[ -~]{1,20}") {
        let endpoint = format!("mysql://k3s:{password}@tcp(db:3306)/k3s");
        prop_assert_eq!(check_endpoint(&endpoint).unwrap(), [password]);
    }
}

proptest! {
    #![proptest_config(seeded(100))]

    #[test]
    fn any_text_reaches_a_shell_function_as_it_is(text in "[ -~\né]{0,30}") {
        let script = Script::new(K3sRole::Agent, DEFAULT_DATA_DIR).call("say", &["text", &text]);
        prop_assert_eq!(shell(&script.finish()), format!("text={text}\n"));
    }

    #[test]
    fn any_text_survives_the_environment_file(text in "[ -~é]{0,30}") {
        let file = files::environment_file(&BTreeMap::from([("A".into(), text.clone())]));
        prop_assert_eq!(shell(&format!("{file}printf %s \"$A\"")), text);
    }
}

#[test]
fn a_config_means_the_same_however_it_was_saved() {
    let clean = "disable:\n  - traefik\nwrite-kubeconfig-mode: \"0640\"\nselinux: true\n";
    let typed =
        "---\n# für später\ndisable: traefik\nwrite-kubeconfig-mode: 0640\nselinux: \"true\"";
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    for text in [typed, &windows] {
        assert_eq!(
            text.parse::<K3sConfig>().unwrap().to_string(),
            clean.parse::<K3sConfig>().unwrap().to_string()
        );
    }
    let nested = "[".repeat(100_000);
    let huge = "#".repeat(2 << 20);
    for (text, cause) in [
        ("a\0:\0", "not UTF-8"),
        ("a: 1\nb:\u{a0}2", "U+00A0"),
        ("a: 1\na: 2", "duplicate"),
        (&nested, "64 levels of nesting"),
        (&huge, "1 MiB"),
    ] {
        let error = text.parse::<K3sConfig>().err().unwrap().to_string();
        assert!(error.contains(cause), "{error}");
    }
    let pasted: K3sConfig = "\u{a0}selinux: true".parse().unwrap();
    assert!(pasted.problems(ConfigScope::Server, &[])[0].contains("U+00A0"));
}

#[test]
fn a_token_is_read_in_each_of_its_forms() {
    let hash = "ab".repeat(32);
    for (text, user, secret) in [
        ("\u{feff}plain\r\n".to_owned(), None, "plain"),
        (format!("K10{hash}::server:a:b\n"), Some("server"), "a:b"),
        (format!("K10{hash}::abcdef.0123456789abcdef"), None, "abcdef.0123456789abcdef"),
    ] {
        let token: Token = text.parse().unwrap();
        assert_eq!((token.user.as_deref(), token.secret.expose_secret()), (user, secret));
        assert_eq!(token.ca_hash.is_some(), text.starts_with("K10"));
    }
    assert!("K10abc::x".parse::<Token>().is_err());
}

#[test]
fn a_start_is_given_up_only_when_waiting_cannot_help() {
    let exits =
        |count, message| format!("time=\"t\" level=fatal msg=\"{message}\"\n").repeat(count);
    assert_eq!(judge(""), Verdict::Starting(None));
    assert!(matches!(judge(&exits(9, "dial tcp: connection refused")), Verdict::Starting(Some(_))));
    assert!(matches!(judge(&exits(2, "bad flag")), Verdict::Starting(Some(_))));
    assert_eq!(
        judge(&exits(3, "bad flag")),
        Verdict::Failed("it exited 3 times, and k3s says: bad flag".into())
    );
    assert!(matches!(judge(&exits(1, "duplicate node name found")), Verdict::Failed(_)));
}

#[test]
fn the_advice_for_a_file_that_is_newer_than_the_datastore_fits_that_file() {
    let advice = |file| match judge(&format!("/k3s/server/{file} newer than datastore and could")) {
        Verdict::Failed(advice) => advice,
        Verdict::Starting(_) => panic!("waiting does not help"),
    };
    assert!(advice("cred/passwd").contains("The agent token in the datastore"));
    assert!(advice("tls/server-ca.crt").contains("If they are CAs"));
}

#[test]
fn a_bundle_whose_first_certificate_leads_to_no_other_is_hashed_whole() {
    let authorities = K3sAuthorities::generate().unwrap();
    let text = format!("{}{}", authorities.server(), authorities.client());
    let sum = aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, text.as_bytes());
    assert_eq!(text.parse::<Bundle>().unwrap().hash().to_string(), hex::encode(sum));
}

#[test]
fn an_orderly_shutdown_is_an_exit_and_is_explained_by_its_cause() {
    let round = "level=error msg=\"Shutdown request received: scheduler exited: bad\"\n\
                 level=error msg=\"context canceled\"\n\
                 k3s.service: Scheduled restart job, restart counter is at 1.\n";
    let cause = "k3s says: Shutdown request received: scheduler exited: bad";
    assert_eq!(judge(&round.repeat(2)), Verdict::Starting(Some(cause.into())));
    assert_eq!(judge(&round.repeat(3)), Verdict::Failed(format!("it exited 3 times, and {cause}")));
}

#[test]
fn a_container_runtime_is_waited_for_but_not_for_ever() {
    let waits = |count| "level=info msg=\"Waiting for CRI startup: no socket\"\n".repeat(count);
    let noisy = waits(59) + "level=error msg=\"noise\"";
    assert!(matches!(judge(&noisy), Verdict::Starting(Some(it)) if it.ends_with("no socket")));
    assert!(matches!(judge(&waits(60)), Verdict::Failed(it) if it.contains("no socket")));
    let late = waits(60) + "level=info msg=\"CRI is now running\"";
    assert!(matches!(judge(&late), Verdict::Starting(_)));
}

#[test]
fn a_kubelet_counts_only_when_one_process_has_renewed_its_lease_twice() {
    let verdicts = |looks: &[(&str, &str)]| {
        let mut heartbeats = Heartbeats::default();
        let note = |(process, time): &(&str, &str)| heartbeats.note(process, Some((*time).into()));
        looks.iter().map(note).collect::<Vec<_>>()
    };
    assert_eq!(verdicts(&[("1", "old"); 5]), [false; 5]);
    let dying = [("1", "old"), ("1", "a"), ("2", "a"), ("2", "b"), ("2", "c"), ("3", "c")];
    assert_eq!(verdicts(&dying), [false; 6]);
    let living = [("1", "old"), ("1", "a"), ("1", "b"), ("1", "b"), ("2", "b")];
    assert_eq!(verdicts(&living), [false, false, false, true, false]);
}

#[test]
fn a_server_lacks_each_component_that_is_switched_on_and_does_not_listen() {
    use base64::prelude::{BASE64_STANDARD, Engine};
    let missing = |drop_in: &str, ports: &[u16]| {
        let ports: Vec<_> = ports.iter().map(|it| format!("listening={it:04X}\n")).collect();
        let drop_in = BASE64_STANDARD.encode(drop_in);
        missing_component(&Probe::parse(&format!("{}drop_in={drop_in}", ports.concat())))
    };
    assert_eq!(missing("", &[10257, 10259]), None);
    assert!(missing("", &[10259]).unwrap().contains("controller manager"));
    assert!(missing("", &[10257]).unwrap().contains("scheduler"));
    assert_eq!(missing("disable-scheduler: true", &[10257]), None);
    assert_eq!(missing("kube-scheduler-arg: [secure-port=0]", &[10257]), None);
    let moved = "kube-scheduler-arg+: [--secure-port=300]";
    assert_eq!(missing(moved, &[10257, 300]), None);
    assert!(missing(moved, &[10257, 10259]).unwrap().contains("port 300"));
}

#[test]
fn a_datastores_certificates_reach_the_host_as_go_reads_them() {
    let pasted = |name| Some(format!("\u{feff}  -----BEGIN {name}-----\r\n  AAAA\r\n"));
    let cluster = K3sCluster {
        name: "lab".into(),
        endpoint: "https://api.example:6443".parse().unwrap(),
        servers: vec![],
        datastore: K3sDatastore::External(External {
            endpoint: "https://etcd.example:2379".into(),
            ca_certificate: pasted("CA"),
            client_certificate: pasted("CLIENT"),
            client_key: pasted("KEY"),
        }),
        config: K3sConfig::default(),
        server_password: "a".into(),
        agent_password: "b".into(),
        authorities: K3sAuthorities::generate().unwrap(),
    };
    let setup = Setup {
        cluster,
        role: K3sRole::Server,
        name: None,
        address: None,
        config: K3sConfig::default(),
        registries: None,
        environment: BTreeMap::new(),
        proxy: None,
        extras: Extras::default(),
    };
    let files: BTreeMap<_, _> = setup.settings_files().into_iter().collect();
    let managed: Value =
        yaml::read(files["config.yaml.d/50-slipway.yaml"].as_ref().unwrap()).unwrap();
    for (key, name) in [("cafile", "CA"), ("certfile", "CLIENT"), ("keyfile", "KEY")] {
        let path = managed[format!("datastore-{key}")].as_str().unwrap();
        let file = &files[path.strip_prefix("/etc/rancher/k3s/").unwrap()];
        assert_eq!(*file, Some(format!("-----BEGIN {name}-----\nAAAA\n")));
    }
}
