//! Each way to get the product ends in one that builds a cluster, outside the checkout.

use std::fs;
use std::path::Path;
use std::process::Command;

use serde_json::json;
use slipway_lab::Options;

use crate::support::manual::Reader;
use crate::support::provider_names;
use crate::support::web::{Authority, Web};
use crate::support::{Cli, Project, World, in_checkout};

const VERSION: &str = env!("CARGO_PKG_VERSION");
const GUIDE: &str = "docs/guides/install.md";
const SHOWN_URL: &str = "https://downloads.example.com/slipway";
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

/// Runs `scripts/dist` with a new key, which it leaves in `key.asc`. The release is in `dist`.
fn pack(world: &World) -> Project {
    let packer = world.empty_project(Cli::Tofu);
    let script = r#"
        PATH=$1:$PATH
        export GNUPGHOME=$PWD/keys SLIPWAY_SIGNING_KEY=release@example.test ZIPOPT=-0 GZIP=-1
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
    packer
}

/// Serves each file below `folder`, and nothing else, as a static host does.
fn upload(web: &Web, folder: &Path, path: &str) {
    for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
        let path = format!("{path}/{}", entry.file_name().to_str().unwrap());
        match entry.path().is_dir() {
            true => upload(web, &entry.path(), &path),
            false => drop(web.publish(&path, &fs::read(entry.path()).unwrap())),
        }
    }
}

/// A user who has no provider, no CLI settings and no Rust, and trusts `authority`.
fn new_user(world: &World, cli: Cli, authority: &Authority) -> Project {
    let mut project = world.empty_project(cli);
    project.put("roots.pem", &authority.pem());
    for variable in ["SSL_CERT_FILE", "CURL_CA_BUNDLE"] {
        project.set_env(variable, project.path("roots.pem"));
    }
    let tools = Options::default().tools;
    let [main, release] = ["main/bin", "release/bin"].map(|it| tools.join(it));
    let path = [project.path(".local/bin"), main, "/usr/bin".into(), "/bin".into(), release];
    project.set_env("PATH", std::env::join_paths(path).unwrap());
    project.unset_env("TF_CLI_CONFIG_FILE");
    project
}

#[track_caller]
fn assert_every_provider_starts(project: &Project) {
    project.write(&crate::every_provider());
    project.init();
    let schemas = project.run(&["providers", "schema", "-json"]).ok().stdout;
    for name in provider_names() {
        assert!(schemas.contains(&format!("/slipway/{name}\"")), "{name} is missing");
    }
}

fn serve_as_registry(packer: &Project, registry: &Web) {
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
    serve_as_registry(&pack(&world), &registry);
    let host = format!("{}/", registry.origin.trim_start_matches("https://"));
    let project = |cli| new_user(&world, cli, &authority);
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

fn reader<'a>(world: &World, project: &'a Project, web: &Web) -> Reader<'a> {
    Reader::new(world, project)
        .with(SHOWN_URL, format!("{}/slipway", web.origin))
        .with("linux_amd64", format!("linux_{ARCH}"))
}

#[test]
fn one_command_installs_the_archive_unless_it_is_damaged() {
    let (world, authority) = (World::start(), Authority::generate());
    let (web, packer) = (Web::with_tls(authority.server(false)), pack(&world));
    upload(&web, &packer.path("dist"), "slipway");

    let user = new_user(&world, Cli::Tofu, &authority);
    user.exec("gpg", &["--no-autostart", "--import", packer.path("key.asc").to_str().unwrap()])
        .ok();
    reader(&world, &user, &web).follow(GUIDE, "From a release");
    user.exec("sh", &["-c", "command -v slipway"]).says(".local/bin/slipway");
    assert!(user.path(".local/share/slipway/docs/runbooks/lost-quorum.md").exists());
    assert_every_provider_starts(&user);
    main_job(&user, "");
    assert_builds_a_cluster(&user);

    let mut user = new_user(&world, Cli::Terraform, &authority);
    let (script, url) = (packer.path("dist/install.sh"), format!("{}/slipway/", web.origin));
    let install = |user: &Project, from: &str| user.exec("sh", &[script.to_str().unwrap(), from]);
    web.publish(&format!("slipway/slipway_{VERSION}_linux_{ARCH}.tar.gz"), b"another file");
    install(&user, &url).fails().says("Nothing was installed");
    install(&user, &web.origin).fails().says("cannot get");
    assert!(!user.path(".local").exists() && !user.path(".terraform.d").exists());

    user.set_env("SLIPWAY_PREFIX", user.path("my tools"));
    install(&user, packer.path("dist").to_str().unwrap()).ok().says("my tools/bin to your PATH");
    assert_every_provider_starts(&user);
}

#[test]
fn a_static_host_serves_releases_as_a_network_mirror() {
    let (world, authority) = (World::start(), Authority::generate());
    let (web, packer) = (Web::with_tls(authority.server(false)), pack(&world));
    let index = |dir| packer.exec(env!("CARGO_BIN_EXE_slipway"), &["mirror", dir]);
    reader(&world, &packer, &web)
        .with("/srv/www/slipway", "dist")
        .follow(GUIDE, "1. Index the release");
    index("keys").fails().says("holds no file named terraform-provider-");

    let zip = format!("terraform-provider-k3s_0.0.1_linux_{ARCH}.zip");
    let sums = "dist/terraform-provider-k3s_0.0.1_SHA256SUMS";
    packer.put(&format!("dist/{zip}"), "an earlier release");
    index("dist").fails().says("copy the release's terraform-provider-k3s_0.0.1_SHA256SUMS");
    packer.put(sums, &format!("{}  {zip}\n", "0".repeat(64)));
    index("dist").fails().says("download it again");
    let sum = packer.exec("sh", &["-c", &format!("cd dist && sha256sum {zip}")]).ok().stdout;
    packer.put(sums, &sum.replace('\n', "\r\n"));
    index("dist").ok().says("slipway/k3s 0.0.1").says(&format!("slipway/k3s {VERSION}"));
    upload(&web, &packer.path("dist"), "slipway");

    let mut settings = String::new();
    for cli in Cli::BOTH {
        let user = new_user(&world, cli, &authority);
        main_job(&user, "");
        reader(&world, &user, &web)
            .with("$ tofu ", format!("$ {} ", cli.program()))
            .follow(GUIDE, "2. Point the CLI at it");
        if cli == Cli::Terraform {
            assert_builds_a_cluster(&user);
        }
        assert_every_provider_starts(&user);
        settings = fs::read_to_string(user.path(".terraformrc")).unwrap();
    }

    web.publish(&format!("slipway/terraform-provider-slipway_{VERSION}_linux_{ARCH}.zip"), b"x");
    for cli in Cli::BOTH {
        let user = new_user(&world, cli, &authority);
        user.put(".terraformrc", &settings);
        main_job(&user, "");
        user.run(&["init"]).fails().says("checksum");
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
        Reader::new(&world, &project)
            .with("cargo install --locked --path .", "PATH=$PWD/bin:$PATH")
            .follow(GUIDE, "From source");
        main_job(&project, "");
        project.init();
        assert_builds_a_cluster(&project);
    }
}
