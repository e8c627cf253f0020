//! Projects that use the `notes` provider.

use std::env::consts::ARCH;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, fs};

use serde_json::{Value, json};
use slipway_lab::Options;

use crate::support::{Cli, Project};

/// What the CLIs put in a plugin's environment, to show that it is they who start it.
pub const COOKIE: (&str, &str) =
    ("TF_PLUGIN_MAGIC_COOKIE", "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2");
pub const PROVIDER: &str = "provider \"notes\" {\n  folder = \"notes\"\n}\n";

/// `cargo test --test plugin` builds no examples, and would leave a stale one in place.
pub static NOTES: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--offline",
        "--workspace",
        "--example",
        "notes",
        "--message-format=json",
    ]);
    // Cargo set these for the test. Build scripts watch them, and would all run again.
    let set_by_cargo = ["CARGO_PKG_", "CARGO_MANIFEST_", "AWS_LC_SYS_NO_JITTER_ENTROPY"];
    for (name, _) in env::vars_os() {
        if set_by_cargo.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let built = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).output().unwrap();
    assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
    let messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    let mut messages = messages.map(Result::unwrap).filter(|m| m["target"]["name"] == "notes");
    messages.find_map(|m| m["executable"].as_str().map(PathBuf::from)).unwrap()
});

/// A folder with the CLIs on its path, and no configuration.
pub fn bare(cli: Cli) -> Project {
    let tools = Options::default().tools.join("main/bin");
    let path = env::join_paths([tools, "/usr/bin".into(), "/bin".into()]).unwrap();
    Project::new(cli, vec![("PATH".into(), path)], "")
}

/// An initialised project. It gets a `provider` block unless `hcl` has one.
pub fn project(cli: Cli, hcl: &str) -> Project {
    let mut project = bare(cli);
    let platform = if ARCH == "aarch64" { "linux_arm64" } else { "linux_amd64" };
    for host in ["registry.terraform.io", "registry.opentofu.org"] {
        let package = project.path(&format!("mirror/{host}/slipway/notes/1.0.0/{platform}"));
        fs::create_dir_all(&package).unwrap();
        symlink(&*NOTES, package.join("terraform-provider-notes_v1.0.0")).unwrap();
    }
    let mirrors = [project.path("mirror"), Options::default().tools.join("main/plugins")];
    let mirrors = mirrors.map(|path| format!("filesystem_mirror {{ path = {} }}\n", json!(path)));
    project.put("cli.tfrc", &format!("provider_installation {{\n{}}}\n", mirrors.concat()));
    project.set_env("TF_CLI_CONFIG_FILE", project.path("cli.tfrc"));
    write(&project, hcl);
    project.init();
    project
}

pub fn write(project: &Project, hcl: &str) {
    let provider = if hcl.contains("provider \"notes\"") { "" } else { PROVIDER };
    let mut sources = String::from("notes = { source = \"slipway/notes\" }\n");
    if hcl.contains("local_") {
        sources += "local = { source = \"registry.terraform.io/hashicorp/local\" }\n";
    }
    let header = format!("terraform {{\nrequired_providers {{\n{sources}}}\n}}\n");
    project.put("main.tf", &format!("{header}{provider}{hcl}\n"));
}

/// Runs a test once with each CLI.
pub fn with_both(hcl: &str, test: impl Fn(Project)) {
    for cli in Cli::BOTH {
        println!("with {}", cli.program());
        test(project(cli, hcl));
    }
}

#[track_caller]
pub fn read(project: &Project, file: &str) -> String {
    fs::read_to_string(project.path(file)).unwrap()
}

pub fn files(project: &Project, folder: &str) -> Vec<String> {
    let entries = fs::read_dir(project.path(folder)).unwrap();
    let mut names: Vec<_> = entries.map(|e| e.unwrap().file_name().display().to_string()).collect();
    names.sort();
    names
}

#[track_caller]
pub fn eventually(mut holds: impl FnMut() -> bool) {
    let started = Instant::now();
    while !holds() {
        assert!(started.elapsed() < Duration::from_secs(120), "it never happened");
        std::thread::sleep(Duration::from_millis(20));
    }
}

/// A provider that the test started itself. It is killed when dropped.
pub struct Started {
    pub child: Child,
    pub first_line: String,
}

impl Started {
    pub fn new(command: &mut Command) -> Self {
        let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn().unwrap();
        let mut first_line = String::new();
        BufReader::new(child.stdout.take().unwrap()).read_line(&mut first_line).unwrap();
        Self { child, first_line: first_line.trim_end().into() }
    }
}

impl Drop for Started {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
