use std::{
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use secrecy::ExposeSecret;
use tempfile::TempDir;

use crate::{
    Contract, Input, MachineConfig, MachineType, Patch, Secrets, error, generate, schema::Decoder,
    value::Value, yaml,
};

pub const ENDPOINT: &str = "https://api.lab.example:6443";
pub const TYPES: [MachineType; 2] = [MachineType::ControlPlane, MachineType::Worker];

/// Contract 1.6 has no RSA key, so it is quick to make.
pub static SECRETS: LazyLock<Secrets> =
    LazyLock::new(|| Secrets::generate(Contract::V1_6).unwrap());

pub fn input(contract: Contract, machine_type: MachineType) -> Input<'static> {
    Input {
        contract,
        machine_type,
        cluster_name: "lab",
        cluster_endpoint: ENDPOINT,
        secrets: &SECRETS,
        kubernetes_version: "1.33.4",
        install_disk: Some("/dev/vda"),
        install_image: Some(if contract > Contract::V1_12 {
            "images.example/os:v1.14.0"
        } else {
            "images.example/os:v1.12.6"
        }),
        hostname: None,
        extra_sans: &[],
    }
}

pub fn control_plane(contract: Contract) -> MachineConfig {
    generate(&input(contract, MachineType::ControlPlane)).unwrap()
}

pub fn try_patched(
    mut config: MachineConfig,
    patches: &[impl AsRef<str>],
) -> crate::Result<MachineConfig> {
    for patch in patches {
        config.apply(&Patch::parse(patch.as_ref())?)?;
    }
    Ok(config)
}

pub fn patched(contract: Contract, patches: &[&str]) -> MachineConfig {
    try_patched(control_plane(contract), patches).unwrap()
}

pub fn text(config: &MachineConfig) -> String {
    config.to_yaml().expose_secret().to_owned()
}

/// The documents of a text as plain data. No schema takes part, so none can hide a difference.
pub fn data(text: &str) -> Vec<serde_json::Value> {
    let plain =
        |node: &yaml::Node| -> Value { Decoder::default().free(node, &error::Path::Root("")) };
    yaml::read(text).unwrap().iter().map(|node| plain(node).to_json()).collect()
}

/// `data/talos` among the reference files, which are not part of the project.
pub fn conformance_dir() -> PathBuf {
    let dir = std::env::var_os("CONFORMANCE_DIR").expect("this test needs CONFORMANCE_DIR");
    Path::new(&dir).join("data/talos")
}

/// A scratch folder in which the pinned tools run their offline commands.
pub struct Bench(TempDir);

impl Bench {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn write(&self, name: &str, content: &str) -> &Self {
        std::fs::write(self.0.path().join(name), content).unwrap();
        self
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.0.path().join(name)).unwrap()
    }

    /// The tool's output, or what it said when it failed.
    pub fn run(&self, tool: &str, args: &[&str]) -> Result<String, String> {
        let output =
            Command::new(tool).args(args).current_dir(&self.0).env("HOME", self.0.path()).output();
        let output =
            output.unwrap_or_else(|error| panic!("cannot start {tool} ({error}); run `make test`"));
        let text = |bytes| String::from_utf8(bytes).unwrap();
        if output.status.success() { Ok(text(output.stdout)) } else { Err(text(output.stderr)) }
    }

    pub fn talosctl(&self, args: &[&str]) -> Result<String, String> {
        self.run("talosctl", args)
    }

    pub fn generate(&self, input: &Input<'_>) -> String {
        self.write("secrets.yaml", input.secrets.to_yaml().expose_secret());
        let mut options = vec![
            format!("--talos-version={}", input.contract),
            format!("--output-types={}", input.machine_type),
            format!("--kubernetes-version={}", input.kubernetes_version),
            format!("--install-disk={}", input.install_disk.unwrap_or_default()),
            format!("--install-image={}", input.install_image.unwrap_or_default()),
        ];
        options.extend(input.extra_sans.iter().map(|san| format!("--additional-sans={san}")));
        let mut args =
            vec!["gen", "config", input.cluster_name, input.cluster_endpoint, "--output=-"];
        args.extend(["--with-secrets=secrets.yaml", "--with-docs=false", "--with-examples=false"]);
        args.extend(options.iter().map(String::as_str));
        self.talosctl(&args).unwrap()
    }

    pub fn patch(&self, base: &str, patches: &[impl AsRef<str>]) -> Result<String, String> {
        self.write("base.yaml", base);
        let mut args = ["machineconfig", "patch", "base.yaml"].map(String::from).to_vec();
        for (index, patch) in patches.iter().enumerate() {
            self.write(&format!("{index}.yaml"), patch.as_ref());
            args.push(format!("--patch=@{index}.yaml"));
        }
        self.talosctl(&args.iter().map(String::as_str).collect::<Vec<_>>())
    }

    pub fn validate(&self, config: &MachineConfig) -> Result<String, String> {
        self.write("config.yaml", &text(config)).talosctl(&[
            "validate",
            "--mode=metal",
            "--config=config.yaml",
        ])
    }
}

pub fn errors(config: &MachineConfig) -> Vec<String> {
    let findings = config.validate().into_iter();
    findings
        .filter(|finding| finding.severity == crate::Severity::Error)
        .map(|finding| finding.to_string())
        .collect()
}
