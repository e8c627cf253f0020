//! Each way to get the product ends in one that builds a cluster, outside the checkout.

use std::fs;
use std::process::Command;

use serde_json::json;
use slipway_lab::Options;

use crate::support::provider_names;
use crate::support::web::{Authority, Web};
use crate::support::{Cli, Project, World, in_checkout};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const ARCH: &str = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };

/// The README's cluster at its smallest, with the provider from `host`.
fn main_job(project: &Project, host: &str) {
    let text = fs::read_to_string(in_checkout("examples/cluster/main.tf")).unwrap();
    project.put("main.tf", &text.replace("\"slipway/", &format!("\"{host}slipway/")));
    project.edit("192.0.2.", "NET.");
    project.edit("size    = 2", "size = 0");
    project.edit(
        "control_plane      = { size = 3",
        "deletion_protection = false\ncontrol_plane = { size = 1",
    );
}

fn assert_builds_a_cluster(project: &Project) {
    project.try_apply().ok();
    project.save_output("kubeconfig");
    assert_eq!(project.node_names(), ["lab-cp-1"]);
    project.destroy();
}

/// Runs `scripts/dist` with a new key, and serves the result as a registry does.
fn publish(world: &World, registry: &Web) {
    let packer = world.empty_project(Cli::Tofu);
    let script = r#"
        PATH=$1:$PATH
        export GNUPGHOME=$PWD/keys SLIPWAY_SIGNING_KEY=release@example.test ZIPOPT=-0
        mkdir -m 700 keys
        trap 'gpgconf --kill gpg-agent' EXIT
        gpg --batch --passphrase '' --quick-generate-key "$SLIPWAY_SIGNING_KEY" rsa2048 sign
        gpg --armor --export >key.asc
        "$2" dist "$3""#;
    let (tools, dist) = (Options::default().tools.join("release/bin"), in_checkout("scripts/dist"));
    let build = format!("linux_{ARCH}={}", env!("CARGO_BIN_EXE_slipway"));
    packer
        .exec("sh", &["-ec", script, "sh", tools.to_str().unwrap(), dist.to_str().unwrap(), &build])
        .ok();

    let publish = |path: &str, document: serde_json::Value| {
        registry.publish(path, document.to_string().as_bytes())
    };
    publish(".well-known/terraform.json", json!({"providers.v1": "/v1/"}));
    for name in provider_names() {
        let release = format!("terraform-provider-{name}_{VERSION}");
        let read = |end: &str| fs::read(packer.path(&format!("dist/{release}_{end}"))).unwrap();
        let serve = |end: &str| registry.publish(&format!("{release}_{end}"), &read(end));
        let manifest: serde_json::Value = serde_json::from_slice(&read("manifest.json")).unwrap();
        let (protocols, zip) =
            (&manifest["metadata"]["protocol_versions"], format!("linux_{ARCH}.zip"));
        let version = json!({"version": VERSION, "protocols": protocols, "platforms": [{"os": "linux", "arch": ARCH}]});
        publish(&format!("v1/slipway/{name}/versions"), json!({"versions": [version]}));
        let download = json!({
            "protocols": protocols, "os": "linux", "arch": ARCH,
            "filename": format!("{release}_{zip}"),
            "download_url": serve(&zip),
            "shasums_url": serve("SHA256SUMS"),
            "shasums_signature_url": serve("SHA256SUMS.sig"),
            "shasum": str::from_utf8(&read("SHA256SUMS")[..64]).unwrap(),
            "signing_keys": {"gpg_public_keys": [{"ascii_armor": fs::read_to_string(packer.path("key.asc")).unwrap()}]},
        });
        publish(&format!("v1/slipway/{name}/{VERSION}/download/linux/{ARCH}"), download);
    }
}

#[test]
fn both_clis_verify_a_signed_release_from_a_registry_and_build_a_cluster_with_it() {
    let (world, authority) = (World::start(), Authority::generate());
    let registry = Web::with_tls(authority.server(false));
    publish(&world, &registry);
    let host = format!("{}/", registry.origin.trim_start_matches("https://"));
    let project = |cli| {
        let mut project = world.empty_project(cli);
        project.put("roots.pem", &authority.pem());
        project.set_env("SSL_CERT_FILE", project.path("roots.pem"));
        project.set_env("TF_CLI_CONFIG_FILE", "");
        project
    };
    let only = |project: &Project, name: &str| {
        let source = format!("{name} = {{ source = \"{host}slipway/{name}\" }}");
        project.put("main.tf", &format!("terraform {{\nrequired_providers {{\n{source}\n}}\n}}"));
        project.run(&["init"])
    };
    for cli in Cli::BOTH {
        let project = project(cli);
        main_job(&project, &host);
        project.run(&["init"]).ok().says("key ID");
        assert_builds_a_cluster(&project);
    }
    for name in ["k3s", "k8sbootstrap", "openstack", "proxmox", "talos"] {
        let project = project(Cli::Tofu);
        only(&project, name).ok().says("key ID");
        project.run(&["providers", "schema", "-json"]).ok().says(&format!("\"{name}_"));
    }
    registry.publish(&format!("terraform-provider-k3s_{VERSION}_SHA256SUMS.sig"), b"forged");
    for cli in Cli::BOTH {
        assert_eq!(only(&project(cli), "k3s").says("signature").code, Some(1));
    }
}

mod soak {
    use super::*;

    #[test]
    #[ignore = "long: run by make soak"]
    fn cargo_installs_a_product_that_builds_a_cluster() {
        let world = World::start();
        let mut project = world.empty_project(Cli::Tofu);
        let mut cargo = Command::new(env!("CARGO"));
        cargo.args([
            "install",
            "--locked",
            "--git",
            &format!("file://{}", env!("CARGO_MANIFEST_DIR")),
            "slipway",
        ]);
        assert!(
            cargo
                .arg("--root")
                .arg(project.path(""))
                .current_dir(project.path(""))
                .status()
                .unwrap()
                .success()
        );

        project.set_env("TF_CLI_CONFIG_FILE", "");
        project.exec(project.path("bin/slipway").to_str().unwrap(), &["install"]).ok();
        main_job(&project, "");
        project.init();
        assert_builds_a_cluster(&project);
    }
}
