//! What must hold for any input to our parsers. Each function panics if it does not, and returns
//! whether the parser took the input.

#[cfg(test)]
mod tests;

use std::fmt::Debug;
use std::sync::LazyLock;

use secrecy::ExposeSecret;
use slipway_input::Environment;
use slipway_k3s::{Bundle, ConfigScope, Token};
use slipway_openstack::CloudConfig;
use slipway_plugin::{Type, json, msgpack};
use slipway_proxmox::Properties;
use slipway_talos_config::{Contract, Input, MachineConfig, MachineType, Patch, Secrets};

/// Reads a text, and the same text as a Windows editor would save it.
#[track_caller]
fn read_as_saved<T: PartialEq + Debug>(input: &[u8], read: impl Fn(&str) -> Option<T>) -> bool {
    let text = String::from_utf8_lossy(input);
    let outcome = read(&text);
    if !text.contains(['\r', '\u{feff}']) {
        assert_eq!(read(&format!("\u{feff}{}", text.replace('\n', "\r\n"))), outcome);
    }
    outcome.is_some()
}

/// The input names its own type, so it can reach every decoder.
pub fn values(input: &[u8]) -> bool {
    let decoded = [msgpack::decode(input, &Type::Dynamic), json::decode(input, &Type::Dynamic)];
    for value in decoded.iter().flatten() {
        match msgpack::decode(&msgpack::encode(value), &Type::Dynamic) {
            Ok(again) => assert!(again == *value, "the value changed on the wire"),
            Err(error) => panic!("our own encoding is refused: {error}"),
        }
    }
    decoded.iter().any(Result::is_ok)
}

/// A line of a VM's config.
pub fn properties(input: &[u8]) -> bool {
    let line = String::from_utf8_lossy(input);
    let Some((key, text)) = line.split_once(": ") else { return false };
    let parsed = Properties::parse(key, text);
    assert_eq!(Properties::parse(key, &parsed.to_string()), parsed);
    true
}

/// One config with the classic layout and one with the split layout, whose patch rules differ.
static CONFIGS: LazyLock<[MachineConfig; 2]> = LazyLock::new(|| {
    let secrets = Secrets::generate(Contract::V1_6).expect("keys can be made");
    [Contract::V1_12, Contract::V1_14].map(|contract| {
        let input = Input {
            contract,
            machine_type: MachineType::ControlPlane,
            cluster_name: "lab",
            cluster_endpoint: "https://api.lab.example:6443",
            secrets: &secrets,
            kubernetes_version: "1.33.4",
            install_disk: Some("/dev/vda"),
            install_image: Some("images.example/os:v1.14.0"),
            hostname: None,
            extra_sans: &[],
        };
        slipway_talos_config::generate(&input).expect("the input is valid")
    })
});

/// A patched config must read back as itself, or every plan would show a change.
pub fn patches(input: &[u8]) -> bool {
    read_as_saved(input, |text| {
        let patch = Patch::parse(text).ok()?;
        Some(CONFIGS.each_ref().map(|base| {
            let mut config = base.clone();
            config.apply(&patch).ok()?;
            let findings = config.validate().len();
            let changed = slipway_talos_config::changed_paths(base, &config);
            let stored = MachineConfig::parse(config.to_yaml().expose_secret()).unwrap();
            assert_eq!(stored.digest(), config.digest());
            Some((config.digest(), findings, changed))
        }))
    })
}

/// A k3s token, or the CA certificates that go with one.
pub fn tokens(input: &[u8]) -> bool {
    let is_token = read_as_saved(input, |text| {
        let token: Token = text.parse().ok()?;
        let secret = token.secret.expose_secret();
        assert!(!secret.is_empty() && text.trim_end().ends_with(secret));
        assert!(token.bootstrap_parts().is_none() || token.password().is_err());
        Some((token.ca_hash.map(|hash| hash.to_string()), token.user, secret.to_owned()))
    });
    is_token | read_as_saved(input, |text| Some(text.parse::<Bundle>().ok()?.hash().to_string()))
}

/// A password is hidden from messages by its spelling, so that must be the one in the endpoint.
pub fn dsns(input: &[u8]) -> bool {
    let endpoint = String::from_utf8_lossy(input);
    let Ok(spellings) = slipway_k3s::check_endpoint(&endpoint) else { return false };
    if let Some(password) = spellings.first().filter(|it| !it.is_empty()) {
        assert!(endpoint.contains(&format!(":{password}@")));
    }
    true
}

pub fn k3s_config(input: &[u8]) -> bool {
    read_as_saved(input, |text| {
        let config: slipway_k3s::K3sConfig = text.parse().ok()?;
        let problems = config.problems(ConfigScope::Server, &[]);
        let written = config.to_string();
        if problems.is_empty() {
            assert_eq!(written.parse::<slipway_k3s::K3sConfig>().unwrap().to_string(), written);
        }
        Some((written, problems))
    })
}

/// The cloud `one` of a clouds.yaml.
pub fn clouds(input: &[u8]) -> bool {
    read_as_saved(input, |text| {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, text).unwrap();
        let path = file.path().to_str().unwrap();
        let settings =
            [("cloud", "one"), ("client_config_file", path), ("client_secure_file", path)];
        let settings = settings.into_iter().map(|(name, value)| (name, value.into())).collect();
        Some(CloudConfig::resolve(settings, &Environment::default()).ok()?.region)
    })
}
