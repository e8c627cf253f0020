//! What a pool's config.yaml may say, and what a change of it takes.

use slipway_k3s::{ConfigScope, K3sCluster, K3sConfig, K3sRole, Networks};

/// Each has another value on each machine.
pub(crate) const OF_ONE_MACHINE: [&str; 6] = [
    "node-ip",
    "node-external-ip",
    "node-internal-dns",
    "node-external-dns",
    "advertise-address",
    "node-name",
];

/// They say where a node's data is, or which address it has. Only a new machine can take a change.
const BOUND_KEYS: [&str; 3] = ["data-dir", "flannel-iface", "snapshotter"];
const BOUND_FLAG: (&str, &str) = ("kubelet-arg", "root-dir");

/// They say what the cluster has stored, and where.
const FIXED_FLAGS: [(&str, &str); 3] = [
    ("kube-apiserver-arg", "etcd-prefix"),
    ("kube-apiserver-arg", "service-cluster-ip-range"),
    ("kube-controller-manager-arg", "cluster-cidr"),
];

/// `also_known` are keys of a newer k3s.
pub fn check_config(
    config: &K3sConfig,
    role: K3sRole,
    also_known: &[String],
) -> Result<(), String> {
    for key in config.keys() {
        let why = match key {
            _ if OF_ONE_MACHINE.contains(&key) => "every node would get the same value",
            "with-node-id" => "Slipway names the nodes",
            "token" | "token-file" => "use `k3s.token` of the cluster",
            "agent-token" | "agent-token-file" => "Slipway generates the agents' token",
            _ if key.starts_with("datastore-") => {
                "use the `k3s.datastore_` arguments of the cluster"
            }
            _ => continue,
        };
        return Err(format!("`{key}` cannot be set here: {why}."));
    }
    let of_one_node = [
        ("kubelet-arg", "hostname-override"),
        ("etcd-arg", "name"),
        ("etcd-arg", "initial-advertise-peer-urls"),
    ];
    if let Some((key, flag)) =
        of_one_node.iter().find(|(key, it)| !config.arguments(key, it).is_empty())
    {
        return Err(format!(
            "`{flag}` in `{key}` cannot be set here: every node would get the same value."
        ));
    }
    let has_flag = |flag: &&str| !config.arguments("etcd-arg", flag).is_empty();
    if let Some(flag) = ["data-dir", "wal-dir"].into_iter().find(has_flag) {
        return Err(format!(
            "`{flag}` in `etcd-arg` cannot be set here: etcd's data must be in k3s's own \
             `data-dir`."
        ));
    }
    let scope = if role == K3sRole::Server { ConfigScope::Cluster } else { ConfigScope::Agent };
    let mut problems = config.problems(scope, also_known);
    if problems.is_empty() && role == K3sRole::Server {
        problems.extend(Networks::problem(config));
    }
    if problems.is_empty() { Ok(()) } else { Err(problems.join(".\n") + ".") }
}

/// What only a new machine can get, as text to compare.
pub(crate) fn bound_to_machine(config: &K3sConfig) -> String {
    let keys = BOUND_KEYS.iter().filter_map(|key| Some(format!("{key}={};", config.text(key)?)));
    let (key, flag) = BOUND_FLAG;
    let flags = config.arguments(key, flag).into_iter().map(|it| format!("{key} {flag}={it};"));
    keys.chain(flags).collect()
}

/// Why a cluster that runs cannot get these settings, if it cannot.
pub fn check_change(old: &K3sCluster, new: &K3sCluster) -> Result<(), String> {
    if let Some(obstacle) = old.obstacle_to(new) {
        return Err(format!("{} {}", obstacle.why, obstacle.way_out));
    }
    let values = |key, flag| [old, new].map(|it| it.config.arguments(key, flag));
    for (key, flag) in FIXED_FLAGS {
        if matches!(values(key, flag), [before, after] if before != after) {
            return Err(format!("`{flag}` in `{key}` cannot change once a cluster runs."));
        }
    }
    match values("kube-apiserver-arg", "encryption-provider-config") {
        [before, after] if !before.is_empty() && after.is_empty() => {
            Err("Without `encryption-provider-config` in `kube-apiserver-arg`, the servers could \
                 not read the Secrets that are stored."
                .into())
        }
        _ => Ok(()),
    }
}
