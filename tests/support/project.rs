use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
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

/// A folder with a configuration and its state.
pub struct Project {
    pub cli: Cli,
    dir: TempDir,
    pub(super) env: Vec<(String, OsString)>,
    network: String,
}

/// A command that has started.
pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

/// A command that has ended.
pub struct Ran {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub struct Plan {
    pub ran: Ran,
    pub json: Value,
}

impl Project {
    pub fn new(cli: Cli, env: Vec<(String, OsString)>, network: &str) -> Self {
        let mut project = Self { cli, dir: TempDir::new().unwrap(), env, network: network.into() };
        project.set_env("KUBECONFIG", project.path("kubeconfig"));
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }

    pub fn set_env(&mut self, name: &str, value: impl Into<OsString>) {
        self.env.push((name.into(), value.into()));
    }

    pub fn put(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), text.replace("NET.", &self.network)).unwrap();
    }

    pub fn copy_from(&self, folder: &Path) {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            if entry.file_type().unwrap().is_file() {
                fs::copy(entry.path(), self.dir.path().join(entry.file_name())).unwrap();
            }
        }
    }

    /// Replaces the configuration, and declares the providers that it mentions.
    pub fn write(&self, hcl: &str) {
        let mentions = |name: &&str| {
            let forms =
                [format!("\"{name}_"), format!("provider \"{name}\""), format!("provider::{name}")];
            forms.iter().any(|form| hcl.contains(form))
        };
        let used = ["proxmox", "talos", "k3s", "openstack", "k8sbootstrap"];
        let used = used.into_iter().filter(mentions);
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

    /// Replaces text in the configuration.
    pub fn edit(&self, old: &str, new: &str) {
        let text = fs::read_to_string(self.path("main.tf")).unwrap();
        let old = old.replace("NET.", &self.network);
        assert!(text.contains(&old), "the configuration lacks {old:?}");
        self.put("main.tf", &text.replace(&old, new));
    }

    /// Starts any program in the folder, with the lab's environment and nothing that would lead
    /// it to a real server.
    pub fn spawn(&self, program: &str, arguments: &[&str]) -> Running {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let child = Command::new(program)
            .args(arguments)
            .current_dir(&self.dir)
            .env_clear()
            .env("HOME", self.dir.path())
            .env("TMPDIR", self.dir.path())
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
        Running { child, stdout, stderr }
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
        let ran = self.run(&["plan", "-detailed-exitcode"]);
        assert_eq!(ran.code, Some(0), "the plan is not empty:\n{}{}", ran.stdout, ran.stderr);
        ran
    }

    #[track_caller]
    pub fn plan(&self) -> Plan {
        let ran = self.run(&["plan", "-out=saved.plan"]).ok();
        let json =
            serde_json::from_str(&self.run(&["show", "-json", "saved.plan"]).ok().stdout).unwrap();
        Plan { ran, json }
    }

    #[track_caller]
    pub fn destroy(&self) -> Ran {
        let ran = self.run(&["destroy", "-auto-approve"]).ok();
        assert_eq!(self.addresses(), [""; 0]);
        ran
    }

    fn state_file(&self) -> Value {
        let state = fs::read(self.path("terraform.tfstate")).unwrap_or_default();
        serde_json::from_slice(&state).unwrap_or_default()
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

    pub(super) fn instances(&self) -> Vec<(String, Value)> {
        let state = self.state_file();
        let mut instances = Vec::new();
        for resource in
            state["resources"].as_array().into_iter().flatten().filter(|r| r["mode"] == "managed")
        {
            let name = format!(
                "{}.{}",
                resource["type"].as_str().unwrap(),
                resource["name"].as_str().unwrap()
            );
            for instance in resource["instances"].as_array().unwrap() {
                let key =
                    instance.get("index_key").map(|key| format!("[{key}]")).unwrap_or_default();
                instances.push((format!("{name}{key}"), instance.clone()));
            }
        }
        instances
    }

    /// Rewrites the state file. `change` gets each resource's type and attributes.
    pub fn edit_state(&self, mut change: impl FnMut(&str, &mut Value)) {
        let path = self.path("terraform.tfstate");
        let mut state: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        for resource in state["resources"].as_array_mut().unwrap() {
            let kind = resource["type"].as_str().unwrap().to_owned();
            for instance in resource["instances"].as_array_mut().unwrap() {
                change(&kind, &mut instance["attributes"]);
            }
        }
        fs::write(path, state.to_string()).unwrap();
    }

    /// The resources in the state, such as `proxmox_vm.node["cp1"]`.
    pub fn addresses(&self) -> Vec<String> {
        self.instances().into_iter().map(|(address, _)| address).collect()
    }

    /// A resource's entry in the state file: its `attributes`, `status` and `private`.
    #[track_caller]
    pub fn instance(&self, address: &str) -> Value {
        let found = self.instances().into_iter().find(|(own, _)| own == address);
        found.unwrap_or_else(|| panic!("the state has no {address}, only {:?}", self.addresses())).1
    }

    #[track_caller]
    pub fn state(&self, address: &str) -> Value {
        self.instance(address)["attributes"].take()
    }

    #[track_caller]
    pub fn id(&self, address: &str) -> String {
        self.state(address)["id"].as_str().unwrap().into()
    }

    #[track_caller]
    pub fn output(&self, name: &str) -> Value {
        serde_json::from_str(&self.run(&["output", "-json", name]).ok().stdout).unwrap()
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

impl Ran {
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "the command failed:\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Everything printed, on one line: the CLIs wrap their messages.
    pub fn text(&self) -> String {
        format!("{} {}", self.stdout, self.stderr).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    #[track_caller]
    pub fn says(self, phrase: &str) -> Self {
        assert!(
            self.text().contains(phrase),
            "{phrase:?} is not in:\n{}{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn never_says(self, phrase: &str) -> Self {
        assert!(!self.text().contains(phrase), "{phrase:?} is in:\n{}{}", self.stdout, self.stderr);
        self
    }

    /// Checks that the command failed with exactly one error, which holds `phrase`.
    #[track_caller]
    pub fn fails_with(self, phrase: &str) -> Self {
        let errors = self.stderr.lines().filter(|line| line.starts_with("Error: ")).count();
        assert_eq!(
            (self.code, errors),
            (Some(1), 1),
            "not one error:\n{}{}",
            self.stdout,
            self.stderr
        );
        self.says(phrase)
    }
}

impl Plan {
    /// What is to change, as in `["proxmox_vm.a: update", "proxmox_vm.b: delete, create"]`.
    pub fn changes(&self) -> Vec<String> {
        let describe = |change: &Value| {
            let actions: Vec<_> =
                change["change"]["actions"].as_array()?.iter().filter_map(Value::as_str).collect();
            (actions != ["no-op"])
                .then(|| format!("{}: {}", change["address"].as_str().unwrap(), actions.join(", ")))
        };
        self.json["resource_changes"]
            .as_array()
            .into_iter()
            .flatten()
            .filter_map(describe)
            .collect()
    }
}
