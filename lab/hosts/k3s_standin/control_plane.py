"""The real kube-apiserver, kube-controller-manager and kube-scheduler, and their certificates."""

import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path

from . import bootstrap, nodes, pki, web
from .config import Config
from .runtime import Child, Failure, component_exited, retry, with_extra, write

SERVING = "serving-kube-apiserver"
CONTROLLERS = """clusterrole-aggregation daemonset deployment disruption garbagecollector namespace
nodelifecycle podgc replicaset root-ca-cert-publisher serviceaccount serviceaccount-token
tokencleaner""".split()


def port(config: Config) -> int:
    return config.port + 1


def _url(config: Config) -> str:
    return f"https://127.0.0.1:{port(config)}"


def admin(config: Config) -> web.Client:
    tls = web.context(config.tls / "server-ca.crt", config.tls / "client-supervisor")
    return web.Client(_url(config), tls)


def issue_certificates(config: Config) -> None:
    domain = config.text(*bootstrap.TEXTS["ClusterDomain"])
    services = config.networks(*bootstrap.RANGES["ServiceIPRanges"])
    hosts = ["kubernetes", "kubernetes.default", "kubernetes.default.svc"]
    hosts += [f"kubernetes.default.svc.{domain}", "localhost", "127.0.0.1", "::1"]
    hosts += [config.node_name, config.node_ip, *(str(network[1]) for network in services)]
    for flag in ("tls-san", "node-ip", "node-external-ip", "advertise-address"):
        hosts += config.split(flag)
    tls = config.tls
    pki.ensure_leaf(tls / SERVING, tls / "server-ca", "kube-apiserver", hosts=hosts)
    pki.ensure_leaf(tls / "client-auth-proxy", tls / "request-header-ca", "system:auth-proxy")
    for pair, name, groups in [
        ("client-admin", "system:admin", ["system:masters"]),
        ("client-supervisor", "system:k3s-supervisor", ["system:masters"]),
        ("client-controller", "system:kube-controller-manager", []),
    ]:
        pki.ensure_leaf(tls / pair, tls / "client-ca", name, groups)
        text = pki.kubeconfig(_url(config), tls / "server-ca.crt", tls / pair)
        write(credentials(config, pair.removeprefix("client-")), text)


def credentials(config: Config, name: str) -> Path:
    return config.data / f"server/cred/{name}.kubeconfig"


def write_kubeconfig(config: Config) -> None:
    url = f"https://{config.text('bind-address', '127.0.0.1')}:{config.port}"
    text = pki.kubeconfig(url, config.tls / "server-ca.crt", config.tls / "client-admin")
    usual = Path("/etc/rancher/k3s/k3s.yaml")
    path = Path(config.text("write-kubeconfig", str(usual)))
    mode = config.text("write-kubeconfig-mode", "600")
    # A YAML number such as 0644 arrives in decimal, which k3s then reads as octal or gives up on.
    write(path, text, int(mode, 8) if set(mode) <= set("01234567") else 0o600)
    if group := config.text("write-kubeconfig-group"):
        shutil.chown(path, group=int(group) if group.isdigit() else group)
    if path != usual:
        usual.parent.mkdir(parents=True, exist_ok=True)
        usual.unlink(missing_ok=True)
        os.symlink(path, usual)


def start_api_server(config: Config, storage: Mapping[str, object]) -> None:
    """Returns once it is ready."""
    tls = config.tls
    domain = config.text(*bootstrap.TEXTS["ClusterDomain"])
    services = config.networks(*bootstrap.RANGES["ServiceIPRanges"])
    advertised = config.split("advertise-address") or config.split("node-external-ip")
    flags: dict[str, object] = {
        "bind-address": "127.0.0.1",
        "secure-port": port(config),
        "advertise-address": (advertised or [config.node_ip])[0],
        "tls-cert-file": pki.crt(tls / SERVING),
        "tls-private-key-file": pki.key(tls / SERVING),
        "client-ca-file": tls / "client-ca.crt",
        "anonymous-auth": "false",
        "authorization-mode": "Node,RBAC",
        "enable-admission-plugins": "NodeRestriction",
        "enable-bootstrap-token-auth": "true",
        "allow-privileged": "true",
        "requestheader-client-ca-file": tls / "request-header-ca.crt",
        "requestheader-allowed-names": "system:auth-proxy",
        "requestheader-username-headers": "X-Remote-User",
        "requestheader-group-headers": "X-Remote-Group",
        "api-audiences": f"https://kubernetes.default.svc.{domain},k3s",
        "service-account-issuer": f"https://kubernetes.default.svc.{domain}",
        "service-account-key-file": tls / "service.key",
        "service-account-signing-key-file": tls / "service.current.key",
        "service-cluster-ip-range": ",".join(map(str, services)),
        "service-node-port-range": config.text("service-node-port-range", "30000-32767"),
        "profiling": "false",
        # It would publish the private port. The supervisor knows the servers from their Nodes.
        "endpoint-reconciler-type": "none",
        # These only make the start cheaper.
        "watch-cache": "false",
        "enable-priority-and-fairness": "false",
        "etcd-count-metric-poll-period": 0,
        "etcd-db-metric-poll-interval": 0,
        **storage,
    }
    if config.is_on("secrets-encryption"):
        flags["encryption-provider-config"] = config.data / "server" / bootstrap.ENCRYPTION
    Child(
        config.kubernetes("kube-apiserver"),
        with_extra(flags, config.all("kube-apiserver-arg")),
        lambda child: component_exited(config.version, "apiserver", child.cause()),
    )
    client = admin(config)
    retry(lambda: client.send("GET", "/readyz"), "Waiting for API server to become available")


def start_controller_manager(config: Config) -> None:
    flags = {
        "controllers": ",".join(CONTROLLERS),
        "root-ca-file": config.tls / "server-ca.crt",
        "service-account-private-key-file": config.tls / "service.current.key",
        "secure-port": 10257,
        # Kubernetes allows 50 s.
        "node-monitor-grace-period": "30s",
    }
    extra = config.all("kube-controller-manager-arg") + config.all("kube-controller-arg")
    _start_elected(config, "controller-manager", flags, extra)


def start_scheduler(config: Config) -> None:
    """k3s holds it back until its cloud controller has set up a Node (pkg/daemons/control)."""

    def find_node() -> None:
        if not admin(config).items(nodes.NODES):
            raise Failure("there is no Node")

    if not config.is_on("disable-cloud-controller"):
        retry(find_node, "Waiting for untainted node", pause=1)
    _start_elected(config, "scheduler", {"secure-port": 10259}, config.all("kube-scheduler-arg"))


def _start_elected(config: Config, name: str, own: Mapping[str, object], extra: list[str]) -> None:
    flags = {
        "kubeconfig": credentials(config, "supervisor"),
        "bind-address": "127.0.0.1",
        "tls-cert-file": pki.crt(config.tls / SERVING),
        "tls-private-key-file": pki.key(config.tls / SERVING),
        **own,
    }

    def on_exit(child: Child) -> None:
        # A busy machine loses leases that a real one would keep, so this is not fatal here.
        if not any("leaderelection lost" in line.lower() for line in child.last_lines):
            component_exited(config.version, name, child.cause())
        time.sleep(1)
        _start_elected(config, name, own, extra)

    Child(config.kubernetes(f"kube-{name}"), with_extra(flags, extra), on_exit)
