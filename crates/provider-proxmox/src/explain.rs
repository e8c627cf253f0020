//! The one place where the client's errors become diagnostics.

use slipway_api::{Error, Kind};
use slipway_plugin::Diagnostic;
use slipway_proxmox::{blames_a_lock, lacks_quorum};

pub(crate) trait Explain<T> {
    fn explain(self, summary: impl Into<String>) -> Result<T, Diagnostic>;
}

impl<T> Explain<T> for Result<T, Error> {
    fn explain(self, summary: impl Into<String>) -> Result<T, Diagnostic> {
        self.map_err(|error| explain(summary, &error))
    }
}

pub fn explain(summary: impl Into<String>, error: &Error) -> Diagnostic {
    let message = error.message.trim_end_matches(['.', ':']);
    let stop = if message.ends_with(['?', '!']) { "" } else { "." };
    let diagnostic = Diagnostic::error(summary, format!("{message}{stop}"));
    let advice = match error.kind {
        _ if lacks_quorum(error) => {
            "The Proxmox cluster has lost quorum, so no VM can be changed or started. Run \
             `pvecm status` on a node, bring more than half of the nodes back online, and \
             apply again. See docs/runbooks/hypervisors.md in Slipway's manual."
        }
        _ if blames_a_lock(error) => {
            "Apply again when the Proxmox task that holds the lock has finished. If no task is \
             running, run `qm unlock` with the VM's ID as root on the VM's node."
        }
        Kind::Unreachable => {
            "Check that `endpoint` (or PROXMOX_VE_ENDPOINT) is correct, and \
             that the Proxmox node is up."
        }
        Kind::Untrusted => {
            "Set `ca_certificate` to the cluster's /etc/pve/pve-root-ca.pem, and use an endpoint \
             that the certificate names. `insecure = true` skips the check."
        }
        // An error about a second factor has its own advice, and the password may be right.
        Kind::Unauthenticated if !message.contains("an API token") => {
            "The server refused the credentials. Check `api_token` (or PROXMOX_VE_API_TOKEN), or \
             the user name and password, and that they have not expired."
        }
        Kind::Denied => {
            "Grant the missing privilege to the provider's user or API token. A token with \
             privilege separation needs the privilege on both the token and its user. \
             `slipway doctor` checks the privileges."
        }
        Kind::TimedOut => {
            "Proxmox or the VM may still be working on this. Apply again to check the result. To \
             allow more time, raise the resource's timeout."
        }
        Kind::Uncertain | Kind::Cancelled | Kind::Busy | Kind::Stale => {
            "Apply again: the next apply continues where this one stopped."
        }
        _ => return diagnostic,
    };
    diagnostic.advise(advice)
}
