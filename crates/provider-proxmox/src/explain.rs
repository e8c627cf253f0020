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
    let diagnostic =
        Diagnostic::error(summary, format!("{}.", error.message.trim_end_matches('.')));
    let advice = match error.kind {
        _ if lacks_quorum(error) => {
            "The Proxmox cluster has lost its quorum, so nothing can be changed or started. Run \
             `pvecm status` on a node, bring back more than half of the nodes, and apply again."
        }
        _ if blames_a_lock(error) => {
            "Apply again once the task that holds the lock has ended. If none is running, root can \
             lift the lock with `qm unlock` and the VM's ID."
        }
        Kind::Unreachable => "Check `endpoint` (or PROXMOX_VE_ENDPOINT), and that the node is up.",
        Kind::Untrusted => {
            "Set `ca_certificate` to the cluster's /etc/pve/pve-root-ca.pem, and use an endpoint \
             that the certificate names. `insecure = true` skips the check."
        }
        Kind::Unauthenticated => {
            "The server refused the credentials. Check `api_token` (or PROXMOX_VE_API_TOKEN), or \
             the user name and password, and that they have not expired."
        }
        Kind::Denied => {
            "Grant that privilege on that path. A token with privilege separation needs it on \
             the token as well as on its user."
        }
        Kind::TimedOut => {
            "The work may still be going on. The next apply looks again; a `timeout_` argument allows more time."
        }
        Kind::Uncertain | Kind::Cancelled | Kind::Busy | Kind::Stale => {
            "The next apply goes on from where this one stopped."
        }
        _ => return diagnostic,
    };
    diagnostic.advise(advice)
}
