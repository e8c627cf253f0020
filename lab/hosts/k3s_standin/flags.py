"""The flags that k3s knows. A name ends in `?` for a switch, `*` for a list, `#` for a number."""

_BOTH = """
config debug? v# vmodule log alsologtostderr? token token-file server data-dir node-name
with-node-id? node-label* node-taint* image-credential-provider-bin-dir
image-credential-provider-config selinux? lb-server-port# protect-kernel-defaults?
container-runtime-endpoint default-runtime image-service-endpoint pause-image snapshotter
private-registry disable-default-registry-endpoint? nonroot-devices? airgap-extra-registry*
node-ip* bind-address node-external-ip* node-internal-dns* node-external-dns* resolv-conf
flannel-iface flannel-conf flannel-cni-conf kubelet-arg* kube-proxy-arg* enable-pprof? rootless?
prefer-bundled-bin? docker? vpn-auth vpn-auth-file
"""
_SERVER = """
https-listen-port# supervisor-port# apiserver-port# apiserver-bind-address advertise-address
advertise-port# tls-san* tls-san-security? cluster-cidr* service-cidr* service-node-port-range
cluster-dns* cluster-domain flannel-backend flannel-ipv6-masq? flannel-external-ip?
egress-selector-mode servicelb-namespace write-kubeconfig write-kubeconfig-mode
write-kubeconfig-group helm-job-image agent-token agent-token-file cluster-init? cluster-reset?
cluster-reset-restore-path kube-apiserver-arg* etcd-arg* kube-controller-manager-arg*
kube-controller-arg* kube-scheduler-arg* kube-cloud-controller-manager-arg*
kube-cloud-controller-arg* kine-tls? datastore-endpoint datastore-cafile datastore-certfile
datastore-keyfile etcd-expose-metrics? etcd-disable-snapshots? etcd-snapshot-name
etcd-snapshot-schedule-cron etcd-snapshot-reconcile-interval etcd-snapshot-retention#
etcd-snapshot-dir etcd-snapshot-compress? etcd-s3? etcd-s3-endpoint etcd-s3-endpoint-ca
etcd-s3-skip-ssl-verify? etcd-s3-access-key etcd-s3-secret-key etcd-s3-session-token
etcd-s3-bucket etcd-s3-bucket-lookup-type etcd-s3-region etcd-s3-folder etcd-s3-retention#
etcd-s3-proxy etcd-s3-config-secret etcd-s3-insecure? etcd-s3-timeout default-local-storage-path
disable* disable-scheduler? disable-cloud-controller? disable-kube-proxy? disable-network-policy?
disable-helm-controller? disable-apiserver? disable-controller-manager? disable-etcd?
embedded-registry? supervisor-metrics? system-default-registry secrets-encryption?
secrets-encryption-provider disable-agent?
"""
_S3 = [name for name in _SERVER.split() if name.startswith("etcd-s3")]
_TOOL = "config debug? log alsologtostderr? data-dir "
_COMMANDS = {
    "server": _BOTH + _SERVER,
    "agent": _BOTH + "disable-apiserver-lb?",
    "etcd-snapshot": _TOOL
    + """node-name etcd-token etcd-server name etcd-snapshot-dir etcd-snapshot-compress?
    etcd-snapshot-retention# output """
    + " ".join(_S3),
    "certificate": _TOOL + "service* output",
    "token": _TOOL + "kubeconfig description ttl groups* usages* output",
}

KINDS = {
    command: {name.rstrip("?*#"): name[-1] for name in names.split()}
    for command, names in _COMMANDS.items()
}

ALIASES = {
    "c": "config",
    "d": "data-dir",
    "i": "node-ip",
    "l": "log",
    "s": "server",
    "t": "token",
    "dir": "etcd-snapshot-dir",
    "snapshot-compress": "etcd-snapshot-compress",
    "snapshot-retention": "etcd-snapshot-retention",
} | {name[5:].rstrip("?#"): name.rstrip("?#") for name in _S3}

VARIABLES = {"server": "K3S_URL", "config": "K3S_CONFIG_FILE"} | {
    "write-kubeconfig": "K3S_KUBECONFIG_OUTPUT",
    "write-kubeconfig-mode": "K3S_KUBECONFIG_MODE",
    "write-kubeconfig-group": "K3S_KUBECONFIG_GROUP",
}
for _name in """token token-file agent-token agent-token-file cluster-init cluster-reset data-dir
node-name datastore-endpoint datastore-cafile datastore-certfile datastore-keyfile""".split():
    VARIABLES[_name] = "K3S_" + _name.upper().replace("-", "_")

# These would change what runs where, so taking them silently would mislead.
UNSUPPORTED = """disable-apiserver disable-etcd rootless docker vpn-auth vpn-auth-file
etcd-s3-config-secret supervisor-port apiserver-port""".split()
