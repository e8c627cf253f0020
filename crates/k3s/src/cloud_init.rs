//! A first boot that installs k3s, for a host that SSH cannot reach.

use std::time::SystemTime;

use serde_json::json;
use slipway_api::{Error, Result};
use slipway_ssh::quote;

use crate::setup::{Entry, JOIN_FILE};
use crate::{Extras, K3sDatastore, K3sRole, K3sVersion, Setup, Token, yaml};

const SCRIPT_PATH: &str = "/var/lib/cloud/k3s-install.sh";

/// A script that installs the node and starts it. With `may_bootstrap`, a server bootstraps the
/// cluster if no other serves it; any other node waits until one does.
pub fn install_script(
    setup: &Setup,
    version: K3sVersion,
    release: &str,
    may_bootstrap: bool,
) -> String {
    let cluster = &setup.cluster;
    let servers = cluster.servers.iter().map(|server| cluster.url_of(server));
    let urls = [cluster.endpoint.clone()].into_iter().chain(servers);
    let urls: Vec<_> = urls.map(|url| quote(&url.to_string())).collect();
    let ca = quote(&cluster.authorities.server().to_string());

    let mut script = (setup.download_script().call("check_host", &[]))
        .call("fetch_binary", &[release, &version.to_string()])
        .call("protect_data", &[]);
    script = setup.put_files(script, &Extras::default());
    script = setup.put_entry(script, &Entry::Usual);
    if setup.role == K3sRole::Server {
        script = script.line(&format!("look() {{ find_server {ca} {}; }}", urls.join(" ")));
        script = script.line("server=$(look)");
        script = match may_bootstrap {
            true => setup
                .put_entry(script.line("if [ -z \"$server\" ]; then"), &Entry::Bootstrap)
                .line("fi"),
            false => script.line("until [ -n \"$server\" ]; do sleep 2; server=$(look); done"),
        };
        if cluster.datastore == K3sDatastore::Etcd {
            let through = "s|^server: .*|server: \\\"$server\\\"|";
            script =
                script.line(&format!("[ -z \"$server\" ] || sed -i \"{through}\" {JOIN_FILE}"));
        }
    }
    let script = (script.call("install_binary", &[]).call("record", &[]))
        .call("restart_service", &[])
        .call("finish_change", &[]);
    format!("#!/bin/sh\n{}", script.finish())
}

/// A cloud-config that runs a script once, and leaves no copy of it but cloud-init's own.
pub fn user_data(script: &str) -> String {
    let config = json!({
        "write_files": [{ "path": SCRIPT_PATH, "permissions": "0700", "content": script }],
        "runcmd": [["sh", "-c", format!("trap 'rm -f {SCRIPT_PATH}' EXIT; sh {SCRIPT_PATH}")]],
        // As one part of several, it adds to their lists.
        "merge_how": "list(append)+dict(no_replace,recurse_list)+str()",
    });
    format!("#cloud-config\n{}", yaml::write(&config))
}

/// A manifest for a bootstrap token, with a ClusterRole bound to that token's user alone. Every
/// token that joins an agent is in the group `system:bootstrappers` too.
pub fn bootstrap_token_manifest(
    token: &Token,
    cluster_role: Option<&str>,
    expiry: Option<SystemTime>,
) -> Result<String> {
    let Some((id, secret)) = token.bootstrap_parts() else {
        return Err(Error::invalid(
            "a bootstrap token is 6 and 16 small letters or digits, joined by a dot",
        ));
    };
    let rbac = "rbac.authorization.k8s.io";
    // The binding comes first, so that the token has its rights as soon as it works.
    let binding = cluster_role.map(|role| {
        json!({
            "apiVersion": format!("{rbac}/v1"),
            "kind": "ClusterRoleBinding",
            "metadata": { "name": format!("bootstrap-token-{id}") },
            "roleRef": { "apiGroup": rbac, "kind": "ClusterRole", "name": role },
            "subjects": [{ "apiGroup": rbac, "kind": "User", "name": format!("system:bootstrap:{id}") }],
        })
    });
    let mut data =
        json!({ "token-id": id, "token-secret": secret, "usage-bootstrap-authentication": "true" });
    if let Some(time) = expiry {
        data["expiration"] = humantime::format_rfc3339_seconds(time).to_string().into();
    }
    let secret = json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": { "name": format!("bootstrap-token-{id}"), "namespace": "kube-system" },
        "type": "bootstrap.kubernetes.io/token",
        "stringData": data,
    });
    Ok(binding.iter().chain([&secret]).map(yaml::write).collect::<Vec<_>>().join("---\n"))
}
