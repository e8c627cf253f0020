use secrecy::ExposeSecret;

use super::support::*;
use crate::{Contract, Input, MachineType, Severity, generate};

/// Asserts that each patch gives one error, on its path, and whether talosctl refuses it too.
fn assert_errors(machine_type: MachineType, talosctl_sees: bool, cases: &[(&str, &str)]) {
    let bench = Bench::new();
    for (patch, path) in cases {
        let config =
            try_patched(generate(&input(Contract::V1_12, machine_type)).unwrap(), &[patch])
                .unwrap();
        let errors = errors(&config);
        assert!(
            errors.len() == 1 && errors[0].starts_with(&format!("{path}: ")),
            "{patch}: {errors:?}"
        );
        assert_eq!(bench.validate(&config).is_err(), talosctl_sees, "{patch}");
    }
}

#[test]
fn what_talosctl_refuses_too() {
    let interface =
        |rest: &str| format!("machine: {{network: {{interfaces: [{{interface: eth0, {rest}}}]}}}}");
    let cases = [
        ("machine: {type: master}", "machine.type"),
        ("persist: false", "persist"),
        ("{apiVersion: v1alpha1, kind: LinkConfig, mtu: 9000}", "LinkConfig.name"),
        ("machine: {network: {hostname: a}}", "machine.network.hostname"),
        ("{apiVersion: v1alpha1, kind: HostnameConfig, hostname: a}", "HostnameConfig.auto"),
        ("{apiVersion: v1alpha1, kind: HostnameConfig, auto: off}", "HostnameConfig"),
        ("machine: {install: {extraKernelArgs: [a]}}", "machine.install.extraKernelArgs"),
        ("machine: {kubelet: {extraConfig: {port: 1}}}", "machine.kubelet.extraConfig.port"),
        (
            "machine: {kubelet: {nodeIP: {validSubnets: ['!10.0.0.0/8', a]}}}",
            "machine.kubelet.nodeIP.validSubnets[1]",
        ),
        ("machine: {nodeLabels: {a: b c}}", "machine.nodeLabels.a"),
        ("machine: {nodeTaints: {a: Never}}", "machine.nodeTaints.a"),
        ("machine: {nodeAnnotations: {a/b/c: d}}", "machine.nodeAnnotations[\"a/b/c\"]"),
        ("machine: {ca: {$patch: delete}}", "machine.ca"),
        ("machine: {network: {interfaces: [{dhcp: true}]}}", "machine.network.interfaces[0]"),
        (&interface("addresses: [192.0.2.300/24]"), "machine.network.interfaces[0].addresses[0]"),
        (&interface("vip: {ip: 192.0.2.1/24}"), "machine.network.interfaces[0].vip.ip"),
        (
            &interface("routes: [{gateway: router}]"),
            "machine.network.interfaces[0].routes[0].gateway",
        ),
        ("cluster: {controlPlane: {endpoint: {$patch: delete}}}", "cluster.controlPlane.endpoint"),
        ("cluster: {network: {cni: {name: cilium}}}", "cluster.network.cni.name"),
        ("cluster: {network: {dnsDomain: a b}}", "cluster.network.dnsDomain"),
        ("cluster: {inlineManifests: [{name: a}, {name: a}]}", "cluster.inlineManifests[1].name"),
        (
            "machine: {time: {servers: [a]}}\n---\n{apiVersion: v1alpha1, kind: TimeSyncConfig}",
            "machine.time.servers",
        ),
        ("{apiVersion: v1alpha1, kind: EnvironmentConfig}", "EnvironmentConfig"),
        ("machine: {kubelet: {extraArgs: {a: [b]}}}", "machine.kubelet.extraArgs.a"),
    ];
    assert_errors(MachineType::ControlPlane, true, &cases);
    let with_key = format!(
        "machine: {{ca: {{crt: {}, key: {}}}}}",
        SECRETS.certs.os.cert,
        SECRETS.certs.os.key.expose_secret()
    );
    let cases = [
        (interface("vip: {ip: 192.0.2.1}"), "machine.network.interfaces[0].vip"),
        ("cluster: {etcd: {image: a}}".into(), "cluster.etcd"),
        (with_key, "machine.ca"),
    ];
    assert_errors(
        MachineType::Worker,
        true,
        &cases.each_ref().map(|(patch, path)| (patch.as_str(), *path)),
    );
}

#[test]
fn what_talosctl_misses() {
    let mismatched = format!(
        "cluster: {{ca: {{crt: {}, key: {}}}}}",
        SECRETS.certs.k8s.cert,
        SECRETS.certs.etcd.key.expose_secret()
    );
    let cases = [
        ("cluster: {network: {podSubnets: [10.0.0.0/8]}}", "cluster.network.serviceSubnets[0]"),
        ("cluster: {network: {podSubnets: [10.244.0.0/33]}}", "cluster.network.podSubnets[0]"),
        (
            "cluster: {network: {podSubnets: [10.1.0.0/16, 10.2.0.0/16]}}",
            "cluster.network.podSubnets[1]",
        ),
        (
            "cluster: {network: {podSubnets: ['2001:db8::/56']}}",
            "cluster.network.serviceSubnets[0]",
        ),
        ("machine: {ca: {crt: anVuaw==, key: anVuaw==}}", "machine.ca"),
        (&mismatched, "cluster.ca"),
        ("cluster: {ca: {$patch: delete}}", "cluster.ca"),
        ("cluster: {etcd: {$patch: delete}}", "cluster.etcd.ca"),
        ("cluster: {serviceAccount: {$patch: delete}}", "cluster.serviceAccount.key"),
        ("cluster: {token: hunter2}", "cluster.token"),
        ("cluster: {secretboxEncryptionSecret: anVuaw==}", "cluster.secretboxEncryptionSecret"),
        (
            "machine: {kubelet: {image: 'r.example:5000/kubelet:v1.36.0@sha256:00'}}",
            "machine.kubelet.image",
        ),
        ("cluster: {apiServer: {image: 'apiserver:v1.29.0'}}", "cluster.apiServer.image"),
        ("cluster: {scheduler: {image: 'scheduler:latest'}}", "cluster.scheduler.image"),
        ("machine: {network: {nameservers: [dns.example]}}", "machine.network.nameservers[0]"),
        ("machine: {files: [{path: /var/a, op: make}]}", "machine.files[0].op"),
        (
            "{apiVersion: v1alpha1, kind: HostnameConfig, auto: off, hostname: a b}",
            "HostnameConfig.hostname",
        ),
    ];
    assert_errors(MachineType::ControlPlane, false, &cases);
}

#[test]
fn doubts_are_only_warnings() {
    for (patch, path) in [
        ("machine: {install: {disk: {$patch: delete}}}", "machine.install.disk"),
        (
            "machine: {files: [{path: /var/a, op: create, permissions: 644}]}",
            "machine.files[0].permissions",
        ),
        (
            "cluster: {inlineManifests: [{name: a, contents: 'a: ['}]}",
            "cluster.inlineManifests[0].contents",
        ),
        (
            "cluster: {secretboxEncryptionSecret: {$patch: delete}}",
            "cluster.secretboxEncryptionSecret",
        ),
        (
            "{apiVersion: v1alpha1, kind: LinkConfig, name: a, addresses: [{address: 10.100.0.5/24}]}",
            "LinkConfig/a.addresses[0]",
        ),
        ("{apiVersion: v1alpha1, kind: NewConfig}", "NewConfig"),
    ] {
        let findings = patched(Contract::V1_12, &[patch]).validate();
        let found: Vec<_> =
            findings.iter().map(|finding| (finding.severity, finding.path.as_str())).collect();
        assert_eq!(found, [(Severity::Warning, path)]);
    }
}

#[test]
fn kubernetes_is_judged_by_the_os_and_not_by_the_contract() {
    let errors_for = |contract, install_image, kubernetes_version| {
        errors(
            &generate(&Input {
                install_image,
                kubernetes_version,
                ..input(contract, MachineType::Worker)
            })
            .unwrap(),
        )
    };
    assert_eq!(errors_for(Contract::V1_6, Some("os:v1.12.6"), "1.35.0"), [""; 0]);
    assert_eq!(errors_for(Contract::V1_6, None, "1.35.0"), [""; 0]);
    assert_eq!(
        errors_for(Contract::V1_6, Some("os:v1.9.5"), "1.35.0"),
        ["machine.kubelet.image: Talos v1.9 runs Kubernetes 1.27 to 1.32, not v1.35.0"]
    );
    assert_eq!(
        errors_for(Contract::V1_14, None, "1.31.0"),
        ["KubeletConfig.image: Talos v1.14 runs Kubernetes 1.32 to 1.37, not v1.31.0"]
    );
    assert_eq!(
        errors_for(Contract::V1_12, Some("os:v1.11.6"), "1.33.4"),
        ["HostnameConfig: this kind needs Talos v1.12, but the install image is for v1.11"]
    );
}

#[test]
fn old_fields_conflict_with_the_documents_of_1_14() {
    assert_eq!(
        errors(&patched(Contract::V1_14, &["cluster: {proxy: {disabled: true}}"])),
        ["cluster.proxy: conflicts with the KubeProxyConfig document; set it in only one of them"]
    );
}
