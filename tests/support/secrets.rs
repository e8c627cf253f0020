//! Looks for a project's secrets in what a command prints. Generated ones are their own markers.

use std::collections::BTreeSet;
use std::fs;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::{Project, Ran};

const SECRET_NAMES: [&str; 5] = ["key", "token", "secret", "password", "passphrase"];
/// HashiCorp's provider logs the credentials that it is given, and the CLI a value that is planned
/// as its hash. See docs/secrets.md.
const OTHERS_LINES: [&str; 2] = ["terraform-provider-kubernetes", "- .user_data: planned value"];
/// Anything shorter could turn up by chance.
const SHORTEST: usize = 12;

#[derive(Default)]
struct Markers(BTreeSet<String>);

impl Markers {
    /// A key is also looked for line by line, in case it is printed with other line ends.
    fn add(&mut self, secret: &str) {
        let decoded = BASE64_STANDARD.decode(secret).ok().and_then(|it| String::from_utf8(it).ok());
        let lines = secret.lines().chain(decoded.iter().flat_map(|text| text.lines()));
        let telling = lines.filter(|line| line.len() >= SHORTEST && !line.starts_with("-----"));
        self.0.extend(telling.map(String::from));
    }

    fn find(&mut self, name: &str, value: &Value) {
        match value {
            Value::Object(fields) => fields.iter().for_each(|(name, value)| self.find(name, value)),
            Value::Array(items) => items.iter().for_each(|item| self.find(name, item)),
            // A k3s cluster's handle.
            Value::String(text) if name == "settings" => {
                self.find("", &serde_json::from_str(text).unwrap_or_default());
            }
            Value::String(text) => {
                let name = name.to_lowercase();
                let is_public = name.contains("public") || name.contains("host_key");
                if !is_public && SECRET_NAMES.iter().any(|end| name.ends_with(end)) {
                    // A Proxmox token's ID, before the `=`, is no secret.
                    self.add(text.split_once('!').and(text.split('=').nth(1)).unwrap_or(text));
                }
            }
            _ => {}
        }
    }
}

impl Project {
    /// The secrets in the state, the environment and the SSH keys, as they are now.
    fn markers(&self) -> BTreeSet<String> {
        let mut markers = Markers::default();
        for (_, instance) in self.instances() {
            markers.find("", &instance["attributes"]);
        }
        for (name, value) in &self.env {
            markers.find(name, &value.to_string_lossy().into());
        }
        for file in ["id", ".ssh/id_ed25519"] {
            markers.add(&fs::read_to_string(self.path(file)).unwrap_or_default());
        }
        markers.0
    }

    /// Checks that `command` prints no secret that the project holds before or after it.
    #[track_caller]
    pub fn keeping_secrets(&self, command: impl FnOnce() -> Ran) -> Ran {
        let mut markers = self.markers();
        let ran = command();
        markers.extend(self.markers());
        assert!(!markers.is_empty(), "the project has no secret to look for");
        assert!(ran.stderr.contains("[DEBUG] provider"), "the providers' log is off");
        let is_ours = |line: &&str| !OTHERS_LINES.iter().any(|mark| line.contains(mark));
        let printed: Vec<_> =
            ran.stdout.lines().chain(ran.stderr.lines()).filter(is_ours).collect();
        let printed = printed.join("\n");
        if let Some(marker) = markers.iter().find(|marker| printed.contains(*marker)) {
            let line = printed.lines().find(|line| line.contains(marker));
            panic!("the secret {marker} is in {line:?}");
        }
        ran
    }

    /// Runs `apply` or `destroy` at `TF_LOG=trace`. It must succeed, and keep its secrets.
    #[track_caller]
    pub fn traced(&self, command: &str) -> Ran {
        let arguments = ["TF_LOG=trace", self.cli.program(), command, "-auto-approve"];
        let ran = self.keeping_secrets(|| self.exec("env", &arguments));
        Ran { stderr: ran.diagnostics(), ..ran }.ok()
    }
}
