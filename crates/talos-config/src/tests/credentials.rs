use std::time::{Duration, SystemTime};

use secrecy::ExposeSecret;
use x509_parser::parse_x509_certificate;

use super::support::*;
use crate::{
    ClientCredentials, Contract, Kubeconfig, Secrets, certificate_validity,
    pki::{decode_pem, der, read_key},
    talosconfig,
};

const HOUR: Duration = Duration::from_secs(3600);

/// What a bundle's certificates and keys look like, apart from their random parts.
fn traits(secrets: &Secrets) -> Vec<String> {
    let label = |base64: &str| decode_pem(base64).unwrap().lines().next().unwrap().to_owned();
    let key = |base64: &str| {
        let bytes = der(&decode_pem(base64).unwrap()).unwrap();
        // An RSA key's length varies by a few bytes; its first members show the inner format.
        let format = if bytes.len() > 2000 { bytes[4..12].to_vec() } else { bytes[..7].to_vec() };
        format!("{} {format:?}", label(base64))
    };
    let certs = &secrets.certs;
    let mut traits = vec![key(certs.k8s_serviceaccount.key.expose_secret())];
    for authority in [&certs.os, &certs.k8s, &certs.etcd, &certs.k8s_aggregator] {
        traits.extend([
            key(authority.key.expose_secret()),
            profile(&decode_pem(&authority.cert).unwrap()),
        ]);
    }
    let texts = [
        &secrets.cluster.secret,
        &secrets.secrets.bootstrap_token,
        &secrets.secrets.secretbox_encryption_secret,
    ];
    traits.extend(texts.map(|text| text.expose_secret().len().to_string()));
    traits
}

fn profile(pem: &str) -> String {
    let der = der(pem).unwrap();
    let certificate = parse_x509_certificate(&der).unwrap().1;
    let (start, end) = certificate_validity(pem).unwrap();
    format!(
        "{} by {}, {} h, {}, CA {}, {:?}, {:?}",
        certificate.subject(),
        certificate.issuer(),
        end.duration_since(start).unwrap().as_secs() / 3600,
        certificate.signature_algorithm.algorithm,
        certificate.is_ca(),
        certificate.key_usage().unwrap(),
        certificate.extended_key_usage().unwrap(),
    )
}

fn assert_signed(credentials: &ClientCredentials) {
    let (ca, leaf) =
        (der(&credentials.ca_pem).unwrap(), der(&credentials.certificate_pem).unwrap());
    let (ca, leaf) =
        (parse_x509_certificate(&ca).unwrap().1, parse_x509_certificate(&leaf).unwrap().1);
    leaf.verify_signature(Some(ca.public_key())).unwrap();
    assert_eq!(leaf.issuer().as_raw(), ca.subject().as_raw());
    let key = read_key(credentials.key_pem.expose_secret()).unwrap();
    assert_eq!(key.public_key_raw(), &*leaf.public_key().subject_public_key.data);
}

#[test]
fn bundles_pass_both_ways_between_us_and_talosctl() {
    let bench = Bench::new();
    for contract in [Contract::V1_6, Contract::V1_12] {
        let name = format!("{contract}.yaml");
        bench
            .talosctl(&["gen", "secrets", &format!("--talos-version={contract}"), "-o", &name])
            .unwrap();
        let file = bench.read(&name);
        let theirs = Secrets::from_yaml(&file).unwrap();
        assert_eq!(theirs.to_yaml().expose_secret(), file);
        let windows =
            Secrets::from_yaml(&format!("\u{feff}{}", file.replace('\n', "\r\n"))).unwrap();
        assert_eq!(windows.to_yaml().expose_secret(), file);
        assert_signed(&theirs.issue_admin(HOUR).unwrap());
        assert_signed(&theirs.admin_kubeconfig("lab", ENDPOINT, HOUR).unwrap().credentials);

        let ours = Secrets::generate(contract).unwrap();
        assert_eq!(traits(&ours), traits(&theirs));
        bench.write("ours.yaml", ours.to_yaml().expose_secret());
        let made = bench.talosctl(&[
            "gen",
            "config",
            "lab",
            ENDPOINT,
            "--with-secrets=ours.yaml",
            "-t",
            "talosconfig",
            "-o",
            "-",
        ]);
        let context = data(&made.unwrap())[0]["contexts"]["lab"].clone();
        let [ca, certificate, key] =
            ["ca", "crt", "key"].map(|part| context[part].as_str().unwrap());
        let admin = ClientCredentials::from_base64(ca, certificate, key).unwrap();
        assert_signed(&admin);
        assert_eq!(
            profile(&ours.issue_admin(365 * 24 * HOUR).unwrap().certificate_pem),
            profile(&admin.certificate_pem)
        );
    }
}

#[test]
fn talosctl_reads_our_talosconfig() {
    let admin = SECRETS.issue_admin(HOUR).unwrap();
    let file =
        talosconfig("1.10", &admin, &["127.0.0.1".into(), "::1".into()], &["127.0.0.2".into()]);
    let bench = Bench::new();
    bench.write("talosconfig", file.expose_secret());
    let info = data(
        &bench.talosctl(&["--talosconfig=talosconfig", "config", "info", "-o", "yaml"]).unwrap(),
    )
    .remove(0);
    assert_eq!(
        serde_json::json!([info["context"], info["endpoints"], info["nodes"], info["roles"]]),
        serde_json::json!(["1.10", ["127.0.0.1", "::1"], ["127.0.0.2"], ["os:admin"]]),
    );
}

#[test]
fn kubectl_reads_our_kubeconfig_and_we_read_its() {
    let ours = SECRETS.admin_kubeconfig("lab", "https://127.0.0.1:6443", HOUR).unwrap();
    assert!(
        profile(&ours.credentials.certificate_pem)
            .starts_with("O=system:masters, CN=admin by O=kubernetes, 1 h")
    );
    let bench = Bench::new();
    bench.write("kubeconfig", ours.raw.expose_secret());
    bench
        .run(
            "kubectl",
            &[
                "--kubeconfig=kubeconfig",
                "config",
                "set-cluster",
                "decoy",
                "--server=https://127.0.0.2",
            ],
        )
        .unwrap();
    let rewritten = bench.read("kubeconfig");
    let read = Kubeconfig::parse(&rewritten).unwrap();
    assert_eq!(read.host, ours.host);
    assert_eq!(read.credentials.certificate_pem, ours.credentials.certificate_pem);
    assert_signed(&read.credentials);

    let error = Kubeconfig::parse(&rewritten.replace("client-key-data", "client-key")).unwrap_err();
    assert_eq!(
        error.to_string(),
        "client-key-data: is missing from the kubeconfig's current context"
    );
    assert_eq!(
        Kubeconfig::parse("").unwrap_err().to_string(),
        "the kubeconfig lacks its current context"
    );
}

#[test]
fn validity_is_what_was_asked() {
    let start = SystemTime::UNIX_EPOCH + 500_000 * HOUR;
    let admin = SECRETS.issue_admin_between(start, start + HOUR).unwrap();
    assert_eq!(certificate_validity(&admin.certificate_pem).unwrap(), (start, start + HOUR));
    assert!(SECRETS.issue_admin_between(start, start).is_err());
    assert!(SECRETS.issue_admin(Duration::MAX).is_err());
    assert!(SECRETS.issue_admin(100_000_000 * HOUR).is_err());
    assert!(certificate_validity(admin.key_pem.expose_secret()).is_err());
}

#[test]
fn a_damaged_bundle_is_refused_without_echoing_it() {
    let file = SECRETS.to_yaml().expose_secret().to_owned();
    let certs = &SECRETS.certs;
    for (damaged, expected) in [
        (
            file.replace("bootstraptoken", "bootstrapToken"),
            "line 5: secrets.bootstrapToken: unknown key; did you mean `bootstraptoken`?",
        ),
        (
            file.replace(SECRETS.trustdinfo.token.expose_secret(), ""),
            "line 8: trustdinfo.token: is missing",
        ),
        (file.replace(&certs.etcd.cert, ""), "line 11: certs.etcd.crt: is missing"),
        (file.replace(&certs.etcd.cert, "abc"), "line 11: certs.etcd.crt: expected base64"),
        (
            file.replace(&certs.etcd.cert, &certs.k8s.cert),
            "line 11: certs.etcd: the key does not belong to the certificate",
        ),
        (format!("{file}sops: {{}}"), "the file is encrypted with SOPS; decrypt it first"),
        (String::new(), "cluster.id: is missing"),
    ] {
        let error = Secrets::from_yaml(&damaged).unwrap_err();
        assert_eq!(error.to_string(), expected);
    }
}

#[test]
fn debug_output_holds_no_secret() {
    let kubeconfig = SECRETS.admin_kubeconfig("lab", ENDPOINT, HOUR).unwrap();
    let patch = crate::Patch::parse("machine: {token: hunter2}").unwrap();
    let shown =
        format!("{:?} {:?} {kubeconfig:?} {patch:?}", *SECRETS, control_plane(Contract::V1_14));
    for secret in [
        SECRETS.certs.os.key.expose_secret(),
        SECRETS.trustdinfo.token.expose_secret(),
        "PRIVATE KEY",
        "hunter2",
    ] {
        assert!(!shown.contains(secret));
    }
}
