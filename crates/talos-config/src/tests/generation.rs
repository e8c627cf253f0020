use base64::prelude::{BASE64_STANDARD, Engine};
use secrecy::ExposeSecret;

use super::support::*;
use crate::{
    Authority, Certs, ClusterIdentity, ClusterSecrets, Contract, Input, MachineConfig, MachineType,
    Secrets, ServiceAccount, TrustdInfo, generate, pki::decode_pem,
};

fn every_input() -> impl Iterator<Item = Input<'static>> {
    Contract::all().flat_map(|contract| TYPES.map(|machine_type| input(contract, machine_type)))
}

#[test]
fn equals_talosctl_to_the_byte() {
    let bench = Bench::new();
    for input in every_input().filter(|input| input.contract <= Contract::V1_12) {
        let config = generate(&input).unwrap();
        assert_eq!(
            text(&config).trim_end(),
            bench.generate(&input).trim_end(),
            "{} {}",
            input.contract,
            input.machine_type
        );
        bench.validate(&config).unwrap();
    }
}

#[test]
fn equals_talosctl_for_unusual_inputs() {
    let bench = Bench::new();
    let sans = ["192.0.2.9".to_owned(), "2001:db8::9".to_owned(), "*.lab.example".to_owned()];
    for (cluster_name, cluster_endpoint) in
        [("1.10", "https://[2001:DB8:0::1]:6443"), ("on: #x", "https://API.example/k8s")]
    {
        for base in [
            input(Contract::V1_11, TYPES[0]),
            input(Contract::V1_12, TYPES[0]),
            input(Contract::V1_12, TYPES[1]),
        ] {
            let input = Input {
                cluster_name,
                cluster_endpoint,
                extra_sans: &sans,
                install_disk: None,
                install_image: None,
                ..base
            };
            assert_eq!(data(&text(&generate(&input).unwrap())), data(&bench.generate(&input)));
        }
    }
}

mod conformance {
    use super::*;

    #[test]
    #[ignore = "needs CONFORMANCE_DIR"]
    fn equals_the_reference_for_contracts_that_talosctl_lacks() {
        let dir = conformance_dir();
        let bundle = data(SECRETS.to_yaml().expose_secret()).remove(0);
        for base in every_input().filter(|input| input.contract > Contract::V1_12) {
            let file = dir.join(format!("contracts/{}-{}.yaml", base.contract, base.machine_type));
            let template = std::fs::read_to_string(file).unwrap();
            let mut pieces = template.split("${");
            let mut expected = pieces.next().unwrap().to_owned();
            for (hole, rest) in pieces.map(|piece| piece.split_once('}').unwrap()) {
                let value = hole
                    .trim_start_matches("pem:")
                    .split('.')
                    .fold(&bundle, |value, key| &value[key])
                    .as_str()
                    .unwrap();
                let value = if hole.starts_with("pem:") {
                    decode_pem(value).unwrap()
                } else {
                    value.to_owned()
                };
                expected += &format!("{}{rest}", serde_json::Value::from(value));
            }
            let input = Input {
                cluster_name: "base",
                cluster_endpoint: "https://base:6443",
                kubernetes_version: "v1.28.0",
                install_disk: None,
                install_image: None,
                ..base
            };
            assert_eq!(
                data(&text(&generate(&input).unwrap())),
                data(&expected),
                "{} {}",
                input.contract,
                input.machine_type
            );
        }
    }
}

#[test]
fn every_contract_is_valid_and_reads_back() {
    let (bench, oldest) = (Bench::new(), Secrets::generate(Contract::V1_0).unwrap());
    for input in every_input() {
        let secrets = if input.contract < Contract::V1_3 { &oldest } else { input.secrets };
        let config = generate(&Input { hostname: Some("node-1"), secrets, ..input }).unwrap();
        assert_eq!(config.validate(), [], "{}", input.contract);
        if [Contract::V1_11, Contract::V1_12].contains(&input.contract) {
            bench.validate(&config).unwrap();
        }
        let read = MachineConfig::parse(&text(&config)).unwrap();
        assert_eq!((read.digest(), text(&read)), (config.digest(), text(&config)));
        assert_eq!(read.hostname(), Some("node-1"));
        assert_eq!(read.machine_type(), Some(input.machine_type));
        assert_eq!(
            (read.install_disk(), read.install_image()),
            (input.install_disk, input.install_image)
        );
        assert_eq!(
            (read.kubernetes_version(), read.cluster_endpoint()),
            (Some("v1.33.4"), Some(ENDPOINT))
        );
    }
}

#[test]
fn a_worker_gets_no_private_key() {
    let certs = &fake_secrets().certs;
    let keys = [
        &certs.os.key,
        &certs.k8s.key,
        &certs.etcd.key,
        &certs.k8s_aggregator.key,
        &certs.k8s_serviceaccount.key,
    ];
    for contract in Contract::all() {
        let [control_plane, worker] = TYPES.map(|ty| {
            text(&generate(&Input { secrets: &fake_secrets(), ..input(contract, ty) }).unwrap())
        });
        for key in keys.map(|key| key.expose_secret()) {
            let holds = |config: &str| {
                config.contains(key) || config.contains(decode_pem(key).unwrap().trim())
            };
            assert!(holds(&control_plane) && !holds(&worker), "{contract}");
        }
    }
}

#[test]
fn bad_inputs_are_named() {
    let base = input(Contract::V1_14, MachineType::Worker);
    for (input, expected) in [
        (
            Input { cluster_endpoint: "192.0.2.1:6443", ..base },
            "cluster endpoint: expected an https URL",
        ),
        (
            Input { cluster_endpoint: "http://192.0.2.1", ..base },
            "cluster endpoint: expected an https URL",
        ),
        (Input { cluster_name: "", ..base }, "the cluster name is empty"),
        (
            Input { install_disk: Some("\" || true || \""), ..base },
            "the install disk must be a device path",
        ),
    ] {
        let error = generate(&input).unwrap_err().to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn contracts_parse_and_order() {
    for text in ["v1.12", "1.12", "v1.12.6", "v1.12.0-beta.1"] {
        assert_eq!(text.parse::<Contract>().unwrap().to_string(), "v1.12");
    }
    for text in ["", "v1", "v1.15", "v2.12", "v1.12.x", "v1.268", "latest"] {
        assert!(text.parse::<Contract>().unwrap_err().message.ends_with("v1.0 to v1.14"), "{text}");
    }
    assert!(Contract::V1_9 < Contract::V1_10);
    assert_eq!(
        (Contract::V1_6.kubernetes_minors(), Contract::V1_14.kubernetes_minors()),
        (24..=29, 32..=37)
    );
}

/// Stand-ins that have the shape of secrets and open nothing.
fn fake_secrets() -> Secrets {
    let fake = |name: &str| BASE64_STANDARD.encode(format!("not a real {name}\n"));
    let authority = |name: &str| Authority {
        cert: fake(&format!("{name} certificate")),
        key: fake(&format!("{name} key")).into(),
    };
    Secrets {
        cluster: ClusterIdentity { id: fake("id"), secret: fake("cluster secret").into() },
        secrets: ClusterSecrets {
            bootstrap_token: "aaaaaa.bbbbbbbbbbbbbbbb".into(),
            secretbox_encryption_secret: fake("secretbox secret").into(),
            aescbc_encryption_secret: None,
        },
        trustdinfo: TrustdInfo { token: "cccccc.dddddddddddddddd".into() },
        certs: Certs {
            etcd: authority("etcd"),
            k8s: authority("k8s"),
            k8s_aggregator: authority("aggregator"),
            k8s_serviceaccount: ServiceAccount { key: fake("account key").into() },
            os: authority("os"),
        },
    }
}

/// A change here reconfigures every node that runs the contract. Add lines; never edit one.
#[test]
fn generation_is_frozen() {
    let (secrets, sans) = (fake_secrets(), ["192.0.2.9".to_owned()]);
    let mut digests = String::new();
    for base in every_input() {
        let bare = Input { secrets: &secrets, install_disk: None, install_image: None, ..base };
        let full = Input { secrets: &secrets, hostname: Some("node-1"), extra_sans: &sans, ..base };
        for (name, input) in [("bare", bare), ("full", full)] {
            digests += &format!(
                "{} {} {name} {}\n",
                base.contract,
                base.machine_type,
                generate(&input).unwrap().digest()
            );
        }
    }
    assert_eq!(digests, include_str!("digests.txt"));
}
