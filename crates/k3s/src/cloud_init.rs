//! A first boot that installs k3s, for a host that SSH cannot reach.

use std::time::SystemTime;

use secrecy::{ExposeSecret, SecretString};
use serde_json::json;
use slipway_api::{Error, Result};
use slipway_ssh::quote;

use crate::setup::{Entry, JOIN_FILE};
use crate::{Extras, K3sCluster, K3sDatastore, K3sRole, K3sVersion, Setup, Token, yaml};

const SCRIPT_PATH: &str = "/var/lib/cloud/k3s-install.sh";
const LIBRARY: &str = include_str!("shell/first_boot.sh");
const BLOCK_METADATA: &str = include_str!("shell/block-metadata.sh");
const FORGET_USER_DATA: &str = include_str!("shell/forget-user-data.sh");
/// By this word the host finds copies of the script, and the OpenStack provider knows user data
/// that any release of Slipway may change.
const MARK: &str = "slipway:k3s_cloud_init";

#[derive(Clone, Copy)]
pub struct FirstBoot {
    /// Lets a server bootstrap the cluster if no other serves it. Any other node waits until one does.
    pub may_bootstrap: bool,
    pub allows_pod_metadata_access: bool,
}

/// A script that installs the node and starts it. It deletes itself first, since it holds keys.
pub fn install_script(
    setup: &Setup,
    version: K3sVersion,
    release: &str,
    first_boot: FirstBoot,
) -> String {
    let cluster = &setup.cluster;
    let servers = cluster.servers.iter().map(|server| cluster.url_of(server));
    let urls = [cluster.endpoint.clone()].into_iter().chain(servers);
    let urls: Vec<_> = urls.map(|url| quote(&url.to_string())).collect();
    let ca = quote(&cluster.authorities.server().to_string());

    let mut script = (setup.download_script().line(LIBRARY))
        .call("forget_script", &[MARK, FORGET_USER_DATA])
        .call("check_host", &[])
        .call("fetch_binary", &[release, &version.to_string()])
        .call("prepare_folders", &[]);
    script = match first_boot.allows_pod_metadata_access {
        true => script.call("allow_metadata", &[]),
        false => script.call("block_metadata", &[BLOCK_METADATA]),
    };
    script = setup.put_files(script, &Extras::default());
    script = setup.put_entry(script, &Entry::Usual);
    if setup.role == K3sRole::Server {
        script = script.line(&format!("look() {{ find_server {ca} {}; }}", urls.join(" ")));
        script = script.line("server=$(look)");
        script = match first_boot.may_bootstrap {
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
    script = script.call("install_binary", &[]).call("record", &[]).call("restart_service", &[]);
    script = script.call("finish_change", &[]);
    let has_etcd = setup.role == K3sRole::Server && cluster.datastore == K3sDatastore::Etcd;
    if first_boot.may_bootstrap && has_etcd {
        // With `cluster-init` left there, a boot without its data would make a second cluster.
        script = script.line("if [ -z \"$server\" ]; then").call("await_etcd_data", &[]);
        script = setup.put_entry(script, &Entry::Usual).line("fi");
    }
    format!("#!/bin/sh\n{}", script.finish())
}

/// A cloud-config that runs a script once.
pub fn user_data(script: &str) -> String {
    let config = json!({
        "write_files": [{ "path": SCRIPT_PATH, "permissions": "0700", "content": script }],
        "runcmd": [["sh", "-c", format!("trap 'rm -f {SCRIPT_PATH}' EXIT; sh {SCRIPT_PATH}")]],
        // As one part of several, it adds to their lists.
        "merge_how": "list(append)+dict(no_replace,recurse_list)+str()",
    });
    format!("#cloud-config\n{}", yaml::write(&config))
}

/// A bootstrap token after the hash of the cluster's CA, by which a client verifies the server.
pub fn full_token(cluster: &K3sCluster, token: &Token) -> SecretString {
    format!("K10{}::{}", cluster.authorities.server().hash(), token.secret.expose_secret()).into()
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
            "a bootstrap token must be 6 lowercase letters or digits, a dot, and 16 more",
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
