use super::support::*;
use crate::{
    Contract, Input, MachineConfig, Secrets, changed_identity, changed_paths, generate,
    needs_reboot,
};

fn parse(text: &str) -> MachineConfig {
    MachineConfig::parse(text).unwrap()
}

/// Users' state holds digests. The expected one is the SHA-256 of the canonical form, spelled out.
#[test]
fn the_digest_is_frozen() {
    let config = parse(
        "{version: v1alpha1, debug: no, machine: {type: worker, files: [{permissions: 420}], pods: [{a: 1.50, b: -2, c: yes, d: true}]}}\n\
         ---\n{apiVersion: v1alpha1, kind: NewConfig, release: 1.10}",
    );
    let canonical = "{s7:clustern\
        s5:debugf\
        s7:machine{s8:certSANs[]s5:files[{s7:contents0:s2:ops0:s4:paths0:s11:permissionsb5:0o644}]\
        s4:pods[{s1:ab3:1.5s1:bi2:-2s1:cs3:yess1:dt}]s5:tokens0:s4:types6:worker}\
        s7:versions8:v1alpha1}\
        {s10:apiVersions8:v1alpha1s4:kinds9:NewConfigs7:releaseb4:1.10}";
    assert_eq!(
        config.digest(),
        hex::encode(aws_lc_rs::digest::digest(&aws_lc_rs::digest::SHA256, canonical.as_bytes()))
    );
}

#[test]
fn the_digest_ignores_spelling_but_not_meaning() {
    let plain = "machine:\n  token: '1.10'\n  install: {wipe: true}\n  time: {bootTimeout: 1m30s}\n  files: [{permissions: 0o644}]\n";
    let respelled = "# note\r\nmachine: {files: [{permissions: 420}], time: {bootTimeout: 90s}, install: {wipe: on}, token: 1.10, env: {}}";
    assert_eq!(parse(plain).digest(), parse(respelled).digest());
    for (from, to) in [("'1.10'", "1.1"), ("wipe: true", "wipe: false"), ("0o644", "644")] {
        assert_ne!(parse(plain).digest(), parse(&plain.replace(from, to)).digest());
    }
}

#[test]
fn talosctl_output_with_comments_is_the_same_config() {
    let (bench, input) = (Bench::new(), input(Contract::V1_12, TYPES[0]));
    let bare = parse(&bench.generate(&input));
    let image = format!("--install-image={}", input.install_image.unwrap());
    let options = [
        "--with-secrets=secrets.yaml",
        "--install-disk=/dev/vda",
        &image,
        "--kubernetes-version=1.33.4",
    ];
    let commented = bench.talosctl(
        &[&["gen", "config", "lab", ENDPOINT, "-t", "controlplane", "-o", "-"], &options[..]]
            .concat(),
    );
    let commented = commented.unwrap();
    assert!(commented.contains("inlineManifests: []"));
    assert_eq!(parse(&commented).digest(), bare.digest());
}

#[test]
fn a_config_from_a_newer_talos_is_kept_whole() {
    let newer = text(&control_plane(Contract::V1_12))
        .replace("    certSANs: []\n", "    certSANs: {a: 1}\n    future: 1.10\n");
    let config = try_patched(
        parse(&newer),
        &["debug: true", "[{op: add, path: /machine/env, value: {A: b}}]"],
    )
    .unwrap();
    assert!(
        text(&config).contains("    certSANs:\n        a: 1\n")
            && text(&config).contains("    future: 1.10\n")
    );
    let findings: Vec<_> = config.validate().iter().map(ToString::to_string).collect();
    assert_eq!(
        findings,
        ["machine.certSANs: expected a list, but found a mapping", "machine.future: unknown key"]
    );
    assert_eq!(errors(&config), [""; 0]);
}

#[test]
fn paths_and_reboots() {
    let old =
        patched(Contract::V1_12, &["machine: {sysctls: {vm.swappiness: '1'}, certSANs: [a]}"]);
    let link = "{apiVersion: v1alpha1, kind: LinkConfig, name: eth0, mtu: 9000}";
    for (patch, paths, reboots) in [
        ("", &[][..], false),
        ("debug: true", &["debug"], false),
        (
            "machine: {sysctls: {vm.swappiness: '2'}, certSANs: [b]}",
            &["machine.certSANs", "machine.sysctls[\"vm.swappiness\"]"],
            false,
        ),
        ("[{op: replace, path: /machine/certSANs/0, value: b}]", &["machine.certSANs[0]"], false),
        ("cluster: {secret: hunter2}", &["cluster.secret"], false),
        (
            "machine: {features: {kubePrism: {port: 1}}}",
            &["machine.features.kubePrism.port"],
            false,
        ),
        (link, &["LinkConfig/eth0"], false),
        (
            "machine: {features: {diskQuotaSupport: false}}",
            &["machine.features.diskQuotaSupport"],
            true,
        ),
        ("machine: {env: {A: b}}", &["machine.env"], true),
        ("machine: {udev: {rules: [a]}}", &["machine.udev"], true),
        ("machine: {token: hunter2}", &["machine.token"], true),
    ] {
        let new = try_patched(old.clone(), &[patch]).unwrap();
        assert_eq!(changed_paths(&old, &new), paths);
        assert_eq!(changed_paths(&new, &old), paths);
        assert_eq!(
            (needs_reboot(&old, &new), needs_reboot(&new, &old)),
            (reboots, reboots),
            "{patch}"
        );
        assert_eq!(old.digest() == new.digest(), paths.is_empty());
        assert_eq!(changed_identity(&old, &new), [""; 0]);
    }
}

#[test]
fn only_the_order_within_a_kind_counts() {
    let authorizer =
        |name| format!("{{apiVersion: v1alpha1, kind: KubeAuthorizerConfig, name: {name}}}");
    let (a, b, other) =
        (authorizer("a"), authorizer("b"), "{apiVersion: v1alpha1, kind: ZswapConfig}".to_owned());
    let [first, moved, swapped] = [[&a, &b, &other], [&other, &a, &b], [&b, &a, &other]]
        .map(|documents| parse(&documents.map(String::as_str).join("\n---\n")));
    assert_eq!((first.digest(), changed_paths(&first, &moved)), (moved.digest(), vec![]));
    assert_ne!(first.digest(), swapped.digest());
    assert_eq!(changed_paths(&first, &swapped), ["KubeAuthorizerConfig (order)"]);
}

#[test]
fn identity_survives_a_new_contract_and_nothing_else() {
    let other = Secrets::generate(Contract::V1_6).unwrap();
    let all = [
        "machine.ca",
        "cluster.ca",
        "cluster.aggregatorCA",
        "cluster.etcd.ca",
        "cluster.serviceAccount.key",
        "cluster.secretboxEncryptionSecret",
    ];
    for (machine_type, lost) in TYPES.into_iter().zip([&all[..], &all[..2]]) {
        let old = generate(&input(Contract::V1_6, machine_type)).unwrap();
        // Older contracts have another kind of encryption key.
        for contract in Contract::all().filter(|it| *it >= Contract::V1_3) {
            let same = generate(&input(contract, machine_type)).unwrap();
            assert_eq!(
                [changed_identity(&old, &same), changed_identity(&same, &old)].concat(),
                [""; 0]
            );
            let foreign =
                generate(&Input { secrets: &other, ..input(contract, machine_type) }).unwrap();
            assert_eq!(changed_identity(&old, &foreign), lost);
            assert_eq!(changed_identity(&same, &foreign).len(), lost.len());
        }
    }
    let renamed = parse(&text(&control_plane(Contract::V1_14)).replace("name: key2", "name: key1"));
    assert_eq!(
        changed_identity(&control_plane(Contract::V1_13), &renamed),
        ["cluster.secretboxEncryptionSecret"]
    );
    assert_eq!(
        changed_identity(&control_plane(Contract::V1_14), &renamed),
        ["KubeEtcdEncryptionConfig.config"]
    );
}

#[test]
fn a_node_pulls_only_the_images_that_it_runs() {
    let names = |config: &MachineConfig| -> Vec<(String, bool)> {
        let name = |it: &str| it.rsplit('/').next().unwrap().split(':').next().unwrap().to_owned();
        config.images().iter().map(|it| (name(it.reference), it.is_service)).collect()
    };
    let pods = ["kube-apiserver", "kube-controller-manager", "kube-scheduler"];
    let mut expected = vec![("kubelet".to_owned(), true), ("etcd".into(), true)];
    expected.extend(pods.map(|it| (it.to_owned(), false)));
    let etcd = "cluster: {etcd: {image: 'r.example/etcd:v3.6.8'}}";
    let split = "apiVersion: v1alpha1\nkind: KubeProxyConfig\nenabled: false";
    for (contract, no_proxy) in
        [(Contract::V1_12, "cluster: {proxy: {disabled: true}}"), (Contract::V1_14, split)]
    {
        assert_eq!(names(&patched(contract, &[etcd, no_proxy])), expected);
    }
    assert_eq!(names(&patched(Contract::V1_12, &["machine: {type: worker}"])), expected[..1]);
}

#[test]
fn the_registries_of_one_config_can_be_given_to_another() {
    let mirror = "machine: {registries: {mirrors: {ghcr.io: {endpoints: ['https://r.example']}}}}";
    let login = "apiVersion: v1alpha1\nkind: RegistryAuthConfig\nname: r.example\nauth: YTpi";
    let image = "machine: {kubelet: {image: 'r.example/kubelet:v1.34.3'}}";
    let with = |patches: &[&str]| patched(Contract::V1_12, patches);
    let bridge = with(&[]).with_registries_of(&with(&[mirror, login, image])).unwrap();
    assert_eq!(bridge.digest(), with(&[mirror, login]).digest());
    assert_eq!(bridge.with_registries_of(&with(&[])).unwrap().digest(), with(&[]).digest());
    assert!(with(&[mirror]).with_registries_of(&with(&[mirror, image])).is_none());
}

#[test]
fn what_finds_and_trusts_a_registry_goes_with_its_settings() {
    let image = "machine: {kubelet: {image: 'r.example/kubelet:v1.34.3'}}";
    let with = |patches: &[&str]| patched(Contract::V1_12, patches);
    for patch in [
        "{apiVersion: v1alpha1, kind: TrustedRootsConfig, name: own, certificates: pem}",
        "{apiVersion: v1alpha1, kind: StaticHostConfig, name: 192.0.2.1, hostnames: [r.example]}",
        "{apiVersion: v1alpha1, kind: ResolverConfig, nameservers: [{address: 192.0.2.1}]}",
        "machine: {network: {extraHostEntries: [{ip: 192.0.2.1, aliases: [r.example]}]}}",
        "machine: {network: {nameservers: [192.0.2.1]}}",
    ] {
        let bridge = with(&[]).with_registries_of(&with(&[patch, image])).expect(patch);
        assert_eq!(bridge.digest(), with(&[patch]).digest(), "{patch}");
        assert_eq!(bridge.with_registries_of(&with(&[])).unwrap().digest(), with(&[]).digest());
    }
}

#[test]
fn the_images_of_pods_that_a_credential_provider_matches_are_left_to_the_kubelet() {
    let providers = "machine: {kubelet: {credentialProviderConfig: {providers: \
                     [{matchImages: ['*.ecr.*.example', 'r.example:5000/k8s']}]}}}";
    let config = patched(Contract::V1_12, &[providers]);
    for (reference, is_service, is_left) in [
        ("1.ecr.eu.example/kube-apiserver:v1.34.3", false, true),
        ("1.ecr.eu.example/kubelet:v1.34.3", true, false),
        ("1.2.ecr.eu.example/kube-apiserver:v1.34.3", false, false),
        ("r.example:5000/k8s/kube-proxy:v1.34.3", false, true),
        ("r.example:5000/other/kube-proxy:v1.34.3", false, false),
        ("r.example/k8s/kube-proxy:v1.34.3", false, false),
    ] {
        let image = crate::Image { reference, is_service };
        assert_eq!(config.only_kubelet_can_pull(image), is_left, "{reference}");
    }
}
