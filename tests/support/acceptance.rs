//! What the tests of `make acceptance` share. They run on the user's own servers.

use std::env;
use std::process::{Command, Output};

use super::Project;

const OPT_IN: &str = "SLIPWAY_ACCEPTANCE";

/// Fails unless the user has consented, and one of these variables names a server.
pub fn require_consent(servers: &[&str]) {
    let has_server = servers.iter().any(|name| env::var(name).is_ok_and(|it| !it.is_empty()));
    let has_consent = env::var(OPT_IN).as_deref() == Ok("1");
    assert!(has_server && has_consent, "it needs {OPT_IN}=1, and {}", servers.join(" or "));
}

pub fn name() -> String {
    format!("slipway-test-{:08x}", rand::random::<u32>())
}

/// The lab lends its programs. Whatever concerns the server comes from the user's environment.
pub fn pass_on(project: &mut Project, prefixes: &[&str]) {
    for (name, value) in env::vars() {
        let is_for_us =
            prefixes.iter().chain(&["SSL_CERT_", "TF_VAR_"]).any(|it| name.starts_with(it));
        if is_for_us || name.to_uppercase().ends_with("_PROXY") {
            project.set_env(&name, value);
        }
    }
}

/// Destroys what the project made, even if a check has failed.
pub struct Tidy(pub Project);

impl Drop for Tidy {
    fn drop(&mut self) {
        if !self.0.addresses().is_empty()
            && self.0.run(&["destroy", "-auto-approve"]).code != Some(0)
        {
            eprintln!(
                "cannot destroy {:?}: look for names like slipway-test-*",
                self.0.addresses()
            );
        }
    }
}

/// Runs such a test of this binary as a user would, who has set only these variables.
#[track_caller]
pub fn run(test: &str, consent: &str, variables: &[(&str, String)]) {
    let output = try_run(test, consent, variables);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stdout));
}

#[track_caller]
pub fn assert_refused(test: &str, consent: &str, variables: &[(&str, String)]) {
    let output = try_run(test, consent, variables);
    let said = String::from_utf8_lossy(&output.stdout);
    assert!(!output.status.success() && said.contains(&format!("it needs {OPT_IN}=1")), "{said}");
}

pub fn try_run(test: &str, consent: &str, variables: &[(&str, String)]) -> Output {
    let kept = env::vars().filter(|(name, _)| ["PATH", "HOME", "SLIPWAY_TOOLS"].contains(&&**name));
    Command::new(env::current_exe().unwrap())
        .args(["--ignored", "--show-output", "--exact", test])
        .env_clear()
        .envs(kept)
        .env(OPT_IN, consent)
        .envs(variables.iter().cloned())
        .output()
        .unwrap()
}
