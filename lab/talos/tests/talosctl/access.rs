use base64::prelude::{BASE64_STANDARD, Engine};
use rcgen::ExtendedKeyUsagePurpose::{self, ClientAuth, ServerAuth};
use rcgen::{CertificateParams, DnType, Issuer, KeyPair};
use serde_json::{Value, json};

use crate::bench::*;

/// Writes a talosconfig whose certificate the cluster's CA has signed, and returns its flag.
fn client(bench: &Bench, role: &str, usages: &[ExtendedKeyUsagePurpose]) -> String {
    let documents: Vec<Value> =
        serde_saphyr::from_multiple(&bench.read("controlplane.yaml")).unwrap();
    let ca = &documents[0]["machine"]["ca"];
    let der = |field: &str| {
        pem::parse(BASE64_STANDARD.decode(ca[field].as_str().unwrap()).unwrap())
            .unwrap()
            .into_contents()
    };
    let issuer =
        Issuer::from_ca_cert_der(&der("crt").into(), KeyPair::try_from(der("key")).unwrap());
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::OrganizationName, role);
    params.extended_key_usages = usages.to_vec();
    let key = KeyPair::generate().unwrap();
    let certificate = params.signed_by(&key, &issuer.unwrap()).unwrap();
    let context = json!({
        "ca": ca["crt"],
        "crt": BASE64_STANDARD.encode(certificate.pem()),
        "key": BASE64_STANDARD.encode(key.serialize_pem()),
    });
    bench.write("client", &json!({"context": "lab", "contexts": {"lab": context}}).to_string());
    "--talosconfig client".into()
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_configured_node_wants_a_client_certificate_with_the_right_role() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let node = bench.node(2, "controlplane.yaml").await;
    let run =
        async |command: &str, flag: &str| bench.talosctl(&node, &format!("{command} {flag}")).await;
    says(run("version", "--short").await, "Tag:         v1.12.6");
    fails_with(run("version", "--insecure").await, "certificate required");

    bench.generate_other().await;
    fails_with(run("version", "--talosconfig other/talosconfig").await, "unknown authority");
    let ca =
        |file| bench.read(file).lines().find(|line| line.contains(" ca: ")).unwrap().to_owned();
    let untrusted =
        bench.read("other/talosconfig").replace(&ca("other/talosconfig"), &ca("talosconfig"));
    bench.write("untrusted", &untrusted);
    fails_with(run("version", "--talosconfig untrusted").await, "remote error: tls");

    for usages in [&[ClientAuth, ServerAuth][..], &[]] {
        fails_with(run("version", &client(&bench, "os:admin", usages)).await, "bad certificate");
    }
    let reader = client(&bench, "os:reader", &[ClientAuth]);
    says(run("services", &reader).await, "apid");
    for command in ["bootstrap", "get machineconfig", "reboot --wait=false"] {
        fails_with(run(command, &reader).await, "not authorized");
    }
}

#[tokio::main(flavor = "current_thread")]
pub async fn a_worker_answers_only_once_a_control_plane_vouches_for_it() {
    let bench = Bench::new(NO_KUBERNETES).await;
    let (worker, impostor) = tokio::join!(bench.machine(3), bench.machine(4));
    let wrong_token = bench.patch("worker.yaml", "machine: {token: abcdef.0123456789abcdef}").await;
    tokio::join!(bench.install(&worker, "worker.yaml"), bench.install(&impostor, &wrong_token));
    console_shows(&worker, "waiting for a control plane").await;
    assert!(!is_open(worker.address(), 50000));

    let control_plane = bench.node(2, "controlplane.yaml").await;
    bench.service_is(&worker, "apid", "Running OK").await;
    fails_with(bench.talosctl(&worker, "bootstrap").await, "FailedPrecondition");
    fails_with(
        bench.talosctl(&worker, "kubeconfig").await,
        "only available on control plane nodes",
    );
    fails_with(bench.talosctl(&worker, "ls /var/lib/etcd").await, "no such file or directory");

    let [first, second, third] = [&control_plane, &worker, &impostor].map(|node| node.address());
    let talosctl = async |command: String| bench.run("talosctl", &command).await;
    says(talosctl(format!("get hostname -e {first} -n {second}")).await, "node3");
    let both = talosctl(format!("services -e {first} -n {first},{second}")).await.unwrap();
    for address in [first, second] {
        assert!(both.lines().any(|row| row.starts_with(&format!("{address} "))), "{both}");
    }
    fails_with(talosctl(format!("version -e {second} -n {first}")).await, "no request forwarding");
    fails_with(talosctl(format!("version -e {first} -n {third}")).await, "connection refused");
}
