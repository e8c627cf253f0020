use std::ffi::OsString;
use std::fs::{self, File};
use std::ops::Deref;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use slipway_driver::{Folder, Ran, ShownPlan};
use tempfile::{NamedTempFile, TempDir};

/// No command or wait in a test takes longer.
pub const LIMIT: Duration = Duration::from_secs(600);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cli {
    Tofu,
    Terraform,
}

impl Cli {
    pub const BOTH: [Self; 2] = [Self::Tofu, Self::Terraform];

    pub fn program(self) -> &'static str {
        match self {
            Self::Tofu => "tofu",
            Self::Terraform => "terraform",
        }
    }
}

/// A configuration and its state, which a real CLI works on.
pub struct Project {
    pub cli: Cli,
    folder: Folder,
    pub(super) env: Vec<(String, OsString)>,
}

/// A command that has started.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    /// Its own, so that nothing passes from one command to the next in it.
    _temporary_folder: TempDir,
}

impl Project {
    pub fn new(cli: Cli, env: Vec<(String, OsString)>, network: &str) -> Self {
        let mut project = Self { cli, folder: Folder::default(), env };
        project.folder.set_network(network);
        project.set_env("KUBECONFIG", project.path("kubeconfig"));
        project
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.push((name.into(), value.into()));
    }

    /// Takes out the variables whose names start so.
    pub fn unset_env(&mut self, prefix: &str) {
        self.env.retain(|(name, _)| !name.starts_with(prefix));
    }

    /// Replaces the configuration, and declares the providers that it mentions.
    pub fn write(&self, hcl: &str) {
        let mentions = |name: &String| {
            let forms =
                [format!("\"{name}_"), format!("provider \"{name}\""), format!("provider::{name}")];
            forms.iter().any(|form| hcl.contains(form))
        };
        let used = provider_names().into_iter().filter(mentions);
        let sources: String =
            used.map(|name| format!("{name} = {{ source = \"slipway/{name}\" }}\n")).collect();
        self.put(
            "main.tf",
            &format!("terraform {{\nrequired_providers {{\n{sources}}}\n}}\n{hcl}"),
        );
    }

    /// Adds a folder of providers to those of the lab.
    pub fn add_mirror(&mut self, folder: &Path) {
        let (_, lab) = self.env.iter().rfind(|(name, _)| name == "TF_CLI_CONFIG_FILE").unwrap();
        let more = format!("{{\nfilesystem_mirror {{ path = {:?} }}\n", folder.to_str().unwrap());
        self.put("cli.tfrc", &fs::read_to_string(lab).unwrap().replacen('{', &more, 1));
        self.set_env("TF_CLI_CONFIG_FILE", self.path("cli.tfrc"));
    }

    /// Starts any program in the folder, with the lab's environment and nothing that would lead
    /// it to a real server.
    pub fn spawn(&self, program: &str, arguments: &[&str]) -> Running {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let temporary_folder = TempDir::new().unwrap();
        let child = Command::new(program)
            .args(arguments)
            .current_dir(self.path(""))
            .env_clear()
            .env("HOME", self.path(""))
            .env("TMPDIR", temporary_folder.path())
            .envs([("TF_CLI_ARGS", "-no-color"), ("TF_INPUT", "0"), ("CHECKPOINT_DISABLE", "1")])
            // The CLIs live for a moment, and spend a third of it collecting garbage.
            .envs([("GOGC", "off"), ("GOMEMLIMIT", "400MiB")])
            .envs(self.env.iter().cloned())
            .stdin(Stdio::null())
            .stdout(File::create(&stdout).unwrap())
            .stderr(File::create(&stderr).unwrap())
            .process_group(0)
            .spawn()
            .unwrap_or_else(|cause| panic!("cannot start {program}: {cause}; run `make test`"));
        Running { child, stdout, stderr, _temporary_folder: temporary_folder }
    }

    pub fn exec(&self, program: &str, arguments: &[&str]) -> Ran {
        self.spawn(program, arguments).finish()
    }

    pub fn run(&self, arguments: &[&str]) -> Ran {
        self.exec(self.cli.program(), arguments)
    }

    pub fn init(&self) {
        self.run(&["init"]).ok();
    }

    pub fn start_apply(&self) -> Running {
        self.spawn(self.cli.program(), &["apply", "-auto-approve"])
    }

    pub fn try_apply(&self) -> Ran {
        self.start_apply().finish()
    }

    /// Applies, and checks that the next plan is empty.
    #[track_caller]
    pub fn apply(&self) -> Ran {
        let ran = self.try_apply().ok();
        self.assert_settled();
        if let Some(folder) = std::env::var_os("SLIPWAY_RECORD_STATES") {
            self.record_states(folder.as_ref());
        }
        ran
    }

    #[track_caller]
    pub fn assert_settled(&self) -> Ran {
        self.run(&["plan", "-detailed-exitcode"]).is_empty_plan()
    }

    #[track_caller]
    pub fn plan(&self) -> ShownPlan {
        let ran = self.run(&["plan", "-out=saved.plan"]).ok();
        let json =
            serde_json::from_str(&self.run(&["show", "-json", "saved.plan"]).ok().stdout).unwrap();
        ShownPlan { ran, json }
    }

    #[track_caller]
    pub fn destroy(&self) -> Ran {
        let ran = self.run(&["destroy", "-auto-approve"]).ok();
        assert_eq!(self.addresses(), [""; 0]);
        ran
    }

    /// Saves an instance of each of our types for which the folder has no fixture of that version.
    fn record_states(&self, folder: &Path) {
        for resource in self.state_file()["resources"].as_array().into_iter().flatten() {
            let (kind, instance) = (resource["type"].as_str().unwrap(), &resource["instances"][0]);
            let is_ours = resource["provider"].as_str().unwrap().contains("/slipway/");
            let path = folder.join(format!("{kind}.v{}.json", instance["schema_version"]));
            if is_ours
                && resource["mode"] == "managed"
                && !kind.starts_with("notes")
                && !path.exists()
            {
                let kept = ["schema_version", "attributes", "private"]
                    .map(|key| (key, instance[key].clone()));
                fs::write(path, format!("{:#}\n", Value::from_iter(kept))).unwrap();
            }
        }
    }
}

impl Deref for Project {
    type Target = Folder;

    fn deref(&self) -> &Folder {
        &self.folder
    }
}

impl Running {
    /// Signals the whole process group, as a terminal does.
    pub fn signal(&self, name: &str) {
        let script = format!("kill -{name} -{}", self.child.id());
        assert!(Command::new("sh").args(["-c", &script]).status().unwrap().success());
    }

    /// Presses Ctrl-C as soon as `is_due`, unless the command ends first.
    pub fn interrupt_once(&mut self, is_due: impl Fn() -> bool) {
        let started = Instant::now();
        while !self.has_ended() && started.elapsed() < LIMIT {
            if is_due() {
                return self.signal("INT");
            }
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    pub fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    /// What it has written there so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    /// Ends the command and its providers at once, as a power cut would.
    pub fn kill(self) {
        drop(self);
    }

    pub fn finish(mut self) -> Ran {
        let started = Instant::now();
        let status = loop {
            match self.child.try_wait().unwrap() {
                Some(status) => break status,
                None if started.elapsed() > LIMIT => self.signal("KILL"),
                None => {}
            }
            std::thread::sleep(Duration::from_millis(10));
        };
        let read = |file: &NamedTempFile| fs::read_to_string(file).unwrap();
        Ran { code: status.code(), stdout: read(&self.stdout), stderr: read(&self.stderr) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if matches!(self.child.try_wait(), Ok(None)) {
            self.signal("KILL");
            let _ = self.child.wait();
        }
    }
}

/// One for each `crates/provider-NAME`.
pub fn provider_names() -> Vec<String> {
    let crates = fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/crates")).unwrap();
    let name =
        |folder: fs::DirEntry| Some(folder.file_name().to_str()?.strip_prefix("provider-")?.into());
    let mut names: Vec<String> = crates.flatten().filter_map(name).collect();
    names.sort();
    names
}
