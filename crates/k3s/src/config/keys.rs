//! The keys of config.yaml, which are the flags of `k3s server` and `k3s agent`. A name ends in `?`
//! if it is a switch, `#` if it is a whole number, and `*` if it may be repeated.

const ANY_NODE: &str = "
    airgap-extra-registry* alsologtostderr? bind-address container-runtime-endpoint data-dir debug?
    default-runtime disable-apiserver-lb? disable-default-registry-endpoint? docker? enable-pprof?
    flannel-cni-conf flannel-conf flannel-iface image-credential-provider-bin-dir
    image-credential-provider-config image-service-endpoint kube-proxy-arg* kubelet-arg*
    lb-server-port# log node-external-dns* node-external-ip* node-internal-dns* node-ip*
    nonroot-devices? pause-image prefer-bundled-bin? private-registry protect-kernel-defaults?
    resolv-conf selinux? snapshotter v# vmodule vpn-auth vpn-auth-file";

const SERVER: &str = "
    advertise-address advertise-port# apiserver-bind-address default-local-storage-path disable*
    disable-controller-manager? disable-kube-proxy? disable-scheduler? etcd-arg*
    etcd-disable-snapshots? etcd-expose-metrics? etcd-s3? etcd-s3-access-key etcd-s3-bucket
    etcd-s3-bucket-lookup-type etcd-s3-config-secret etcd-s3-endpoint etcd-s3-endpoint-ca
    etcd-s3-folder etcd-s3-insecure? etcd-s3-proxy etcd-s3-region etcd-s3-retention#
    etcd-s3-secret-key etcd-s3-session-token etcd-s3-skip-ssl-verify? etcd-s3-timeout
    etcd-snapshot-compress? etcd-snapshot-dir etcd-snapshot-name etcd-snapshot-reconcile-interval
    etcd-snapshot-retention# etcd-snapshot-schedule-cron helm-controller-arg* helm-job-image
    kine-tls? kube-apiserver-arg* kube-cloud-controller-arg* kube-cloud-controller-manager-arg*
    kube-controller-arg* kube-controller-manager-arg* kube-scheduler-arg* service-node-port-range
    servicelb-namespace system-default-registry tls-san* tls-san-security?
    write-kubeconfig write-kubeconfig-group write-kubeconfig-mode";

const EVERY_SERVER: &str = "
    cluster-cidr* cluster-dns* cluster-domain disable-cloud-controller? disable-helm-controller?
    disable-network-policy? egress-selector-mode embedded-registry? flannel-backend
    flannel-external-ip? flannel-ipv6-masq? https-listen-port# secrets-encryption?
    secrets-encryption-provider service-cidr* supervisor-metrics?";

/// Keys that may not be set, and why.
const RESERVED: &[(&str, &str)] = &[
    (
        "token token-file agent-token agent-token-file",
        "use the `token` and `agent_token` arguments of k3s_cluster",
    ),
    (
        "server cluster-init",
        "Slipway decides for each node whether it bootstraps the cluster or joins it",
    ),
    (
        "datastore-endpoint datastore-cafile datastore-certfile datastore-keyfile",
        "use the `datastore_` arguments of k3s_cluster",
    ),
    ("node-name with-node-id", "use the node's `name` argument"),
    (
        "node-label",
        "k3s reads it only when a node first registers; use the `labels` argument of the nodes",
    ),
    (
        "node-taint",
        "k3s reads it only when a node first registers; use the `taints` argument of the nodes",
    ),
    (
        "cluster-reset cluster-reset-restore-path",
        "it would reset the cluster at every start. To restore a snapshot, run it once by hand. \
         See docs/runbooks/lost-quorum.md in Slipway's manual",
    ),
    (UNMANAGEABLE, WHY_UNMANAGEABLE),
];

pub const UNMANAGEABLE: &str =
    "disable-agent disable-apiserver disable-etcd rootless supervisor-port apiserver-port";
pub const WHY_UNMANAGEABLE: &str = "Slipway manages only servers that run as root, run every \
                                    component, and listen on one port";

/// Reserved keys that are lists, which an import reads.
pub const MARKS: [&str; 2] = ["node-label", "node-taint"];

pub const CHOICES: &[(&str, &[&str])] = &[
    ("egress-selector-mode", &["agent", "cluster", "disabled", "pod"]),
    ("flannel-backend", &["host-gw", "none", "vxlan", "wireguard-native"]),
    ("secrets-encryption-provider", &["aescbc", "secretbox"]),
];

pub const SECRETS: [&str; 3] = ["etcd-s3-secret-key", "etcd-s3-session-token", "vpn-auth"];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum ValueKind {
    Text,
    Switch,
    Number,
    List,
}

/// Where a key belongs. Each scope also takes the keys of those before it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ConfigScope {
    Agent,
    Server,
    Cluster,
}

fn all() -> impl Iterator<Item = (&'static str, ValueKind, ConfigScope)> {
    let tables = [
        (ANY_NODE, ConfigScope::Agent),
        (SERVER, ConfigScope::Server),
        (EVERY_SERVER, ConfigScope::Cluster),
    ];
    tables.into_iter().flat_map(|(table, scope)| {
        table.split_whitespace().map(move |entry| {
            let kind = match entry.chars().last() {
                Some('?') => ValueKind::Switch,
                Some('#') => ValueKind::Number,
                Some('*') => ValueKind::List,
                _ => ValueKind::Text,
            };
            (entry.trim_end_matches(['?', '#', '*']), kind, scope)
        })
    })
}

pub fn find(key: &str) -> Option<(ValueKind, ConfigScope)> {
    all().find(|(name, ..)| *name == key).map(|(_, kind, scope)| (kind, scope))
}

pub fn why_reserved(key: &str) -> Option<&'static str> {
    RESERVED.iter().find(|(keys, _)| keys.split(' ').any(|it| it == key)).map(|(_, why)| *why)
}

pub fn nearest(key: &str) -> Option<&'static str> {
    let key = key.trim_matches(['-', ' ']).to_lowercase().replace('_', "-");
    let reserved = RESERVED.iter().flat_map(|(keys, _)| keys.split(' '));
    let names = all().map(|(name, ..)| name).chain(reserved);
    let (distance, name) = names.map(|it| (strsim::damerau_levenshtein(&key, it), it)).min()?;
    (distance <= key.len().div_ceil(4)).then_some(name)
}
