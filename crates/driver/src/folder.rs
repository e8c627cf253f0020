use std::fs;
use std::path::{Path, PathBuf};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Map, Value};
use tempfile::TempDir;

pub(crate) const STATE_FILE: &str = "terraform.tfstate";

/// A configuration and its state file, whether the driver or a real CLI works on them.
pub struct Folder {
    dir: TempDir,
    network: Option<String>,
}

impl Default for Folder {
    fn default() -> Self {
        Self { dir: TempDir::new().unwrap(), network: None }
    }
}

impl Folder {
    /// From now on, `NET.` in what is written stands for `prefix`, such as `127.78.0.`.
    pub fn set_network(&mut self, prefix: &str) {
        self.network = Some(prefix.into());
    }

    fn with_network(&self, text: &str) -> String {
        self.network.as_ref().map_or_else(|| text.into(), |prefix| text.replace("NET.", prefix))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        // Joining "" would add a slash, which a variable or a path in HCL would then show.
        self.dir.path().join(name).components().collect()
    }

    pub fn put(&self, name: &str, text: &str) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), self.with_network(text)).unwrap();
    }

    pub fn copy_from(&self, folder: &Path) {
        for entry in fs::read_dir(folder).unwrap().map(Result::unwrap) {
            if entry.file_type().unwrap().is_file() {
                fs::copy(entry.path(), self.dir.path().join(entry.file_name())).unwrap();
            }
        }
    }

    /// Replaces text in the configuration.
    #[track_caller]
    pub fn edit(&self, old: &str, new: &str) {
        let text = fs::read_to_string(self.path("main.tf")).unwrap();
        let old = self.with_network(old);
        assert!(text.contains(&old), "the configuration lacks {old:?}");
        self.put("main.tf", &text.replace(&old, new));
    }

    pub fn state_file(&self) -> Value {
        let state = fs::read(self.path(STATE_FILE)).unwrap_or_default();
        serde_json::from_slice(&state).unwrap_or_default()
    }

    /// Each managed instance's address, and its entry in the state file.
    pub fn instances(&self) -> Vec<(String, Value)> {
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
        let path = self.path(STATE_FILE);
        let mut state: Value = serde_json::from_slice(&fs::read(&path).unwrap()).unwrap();
        for resource in state["resources"].as_array_mut().unwrap() {
            let kind = resource["type"].as_str().unwrap().to_owned();
            for instance in resource["instances"].as_array_mut().unwrap() {
                change(&kind, &mut instance["attributes"]);
            }
        }
        fs::write(path, state.to_string()).unwrap();
    }

    /// Leaves the state as another provider's apply would: without our private entries.
    pub fn forget_private_state(&self) {
        self.keep_private_entries(&[]);
    }

    /// As if a release had written the state that kept no others.
    pub fn keep_private_entries(&self, names: &[&str]) {
        let mut state = self.state_file();
        for resource in state["resources"].as_array_mut().unwrap() {
            for instance in resource["instances"].as_array_mut().unwrap() {
                let bytes =
                    BASE64_STANDARD.decode(instance["private"].as_str().unwrap_or_default());
                let mut entries: Map<_, _> =
                    serde_json::from_slice(&bytes.unwrap()).unwrap_or_default();
                entries.retain(|key, _| names.iter().any(|name| *key == format!("slipway_{name}")));
                instance["private"] =
                    BASE64_STANDARD.encode(Value::from(entries).to_string()).into();
            }
        }
        self.put(STATE_FILE, &state.to_string());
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
        let mut state = self.state_file();
        let output = state["outputs"].get_mut(name);
        output.unwrap_or_else(|| panic!("the state has no output {name}"))["value"].take()
    }
}
