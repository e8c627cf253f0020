"""How any node joins: it trusts a server, proves its password, and starts its kubelet."""

import json
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import yaml

from . import kubelet_checks, pki, tokens, web
from .config import Config
from .kubelet import Kubelet
from .runtime import Failure, log, notify_ready, remembered, repeat, retry, spawn, write
from .web import Client, Refused

T = TypeVar("T")
PASSWORD = Path("/etc/rancher/node/password")


class Servers:
    """The configured server and those that it has named. The first that answers is used."""

    def __init__(self, config: Config, url: str) -> None:
        self._url = url
        self._file = config.data / "agent/etc/k3s-agent-load-balancer.json"
        self._is_agent = config.command == "agent"
        self._urls = [url]
        if self._is_agent and self._file.exists():
            known = json.loads(self._file.read_text())
            if known["ServerURL"] == url:
                self._urls += [f"https://{address}" for address in known["ServerAddresses"]]

    def learn(self, server: Client) -> None:
        addresses = json.loads(server.send("GET", "/v1-k3s/apiservers"))
        urls = [self._url, *(f"https://{address}" for address in addresses)]
        if self._is_agent and set(urls) != set(self._urls):
            self._urls = list(dict.fromkeys([server.url, *urls]))
            write(self._file, json.dumps({"ServerURL": self._url, "ServerAddresses": addresses}))

    def use(self, work: Callable[[str], T]) -> T:
        failures = []
        for url in self._urls:
            try:
                result = work(url)
            except Failure as error:
                if isinstance(error, Refused) and error.status < 500:
                    raise
                failures.append(error)
            else:
                self._urls = list(dict.fromkeys([url, *self._urls]))
                return result
        raise failures[0]


def _check_registries(config: Config) -> None:
    path = Path(config.text("private-registry", "/etc/rancher/k3s/registries.yaml"))
    if path.exists():
        log("info", f"Using private registry config file at {path}")
        try:
            yaml.safe_load(path.read_bytes())
        except yaml.YAMLError as error:
            raise Failure(f"yaml: {getattr(error, 'problem', 'invalid text')}") from None


def _fetch_identity(config: Config, url: str, token: tokens.Token, ca: str) -> web.Json:
    """Returns the cluster's settings."""
    folder = config.data / "agent"
    headers = token.header("node") | {
        "k3s-Node-Name": config.node_name,
        "k3s-Node-Password": remembered(PASSWORD, lambda: secrets.token_hex(16) + "\n"),
        "k3s-Node-IP": config.node_ip,
    }
    # A node that has joined this cluster before gets in after its token has expired.
    known_ca = folder / "server-ca.crt"
    has_joined = known_ca.exists() and known_ca.read_text() == ca
    has_joined &= token.is_bootstrap and pki.crt(folder / "client-kubelet").exists()
    server = Client(
        url, web.context(ca, folder / "client-kubelet" if has_joined else None), headers
    )
    try:
        settings = server.get("/v1-k3s/config")
    except Refused as refusal:
        message = f"failed to retrieve configuration from server: {refusal}"
        raise Refused(refusal.status, message) from None
    for name in ("serving-kubelet", "client-kubelet"):
        try:
            both = server.send("GET", f"/v1-k3s/{name}.crt")
        except Refused as refusal:
            if refusal.status != 403:
                raise
            message = (
                f"{folder}/{name}.crt: Node password rejected, duplicate hostname or contents of "
                f"'{PASSWORD}' may not match server node-passwd entry, try enabling a unique node "
                "name with the --with-node-id flag"
            )
            raise Refused(403, message) from None
        split = both.rindex(b"-----BEGIN")
        write(pki.crt(folder / name), both[:split])
        write(pki.key(folder / name), both[split:])
    write(known_ca, ca)
    return settings


def start(config: Config, kubelet: Kubelet, url: str, token_text: str) -> None:
    """Returns once there is a Node, which may be from before: the kubelet starts on the side.

    That is the order of `run` in pkg/agent/run.go. Like k3s, it never gives up.
    """
    servers = Servers(config, url)
    failed = f"Failed to validate connection to cluster at {url}"
    token = retry(lambda: tokens.parse(token_text), failed, "error")
    ca = retry(lambda: servers.use(lambda it: tokens.trust(it, token)), failed, "error", 1)
    waiting = "Waiting to retrieve agent configuration; server is not ready"
    retry(lambda: _check_registries(config), waiting)
    settings = retry(
        lambda: servers.use(lambda it: _fetch_identity(config, it, token, ca)), waiting, pause=1
    )
    kubelet.needs_cni = settings["FlannelBackend"] == "none"
    folder = config.data / "agent"
    identity = folder / "client-kubelet"
    write(folder / "kubelet.kubeconfig", pki.kubeconfig(url, folder / "server-ca.crt", identity))
    for archive in sorted(folder.glob("images/*")):
        log("info", f"Importing images from {archive}")

    tls = web.context(ca, identity)
    clients: dict[str, Client] = {}

    def with_server(work: Callable[[Client], None]) -> Callable[[], None]:
        return lambda: servers.use(lambda it: work(clients.setdefault(it, Client(it, tls))))

    def run_kubelet() -> None:
        kubelet_checks.await_runtime(config)
        kubelet_checks.parse_flags(config)
        retry(with_server(kubelet.register), "Unable to register node with API server", "error")
        repeat(with_server(kubelet.beat), 3, "Error updating node status, will retry")
        kubelet_checks.start_container_manager(config)
        repeat(with_server(kubelet.sync_pods), 2, "Failed to sync pods")

    spawn(run_kubelet)
    retry(with_server(kubelet.annotate), "Failed to set annotations and labels on node")
    if config.command == "agent":
        repeat(with_server(servers.learn), 5, "Failed to get the list of servers")


def run(config: Config) -> None:
    log("info", f"Starting k3s agent {config.version} (stand-in)")
    token = retry(lambda: config.secret("token"), "Cannot read the token")
    if not token:
        raise Failure("--token is required")
    if not config.text("server"):
        raise Failure("--server is required")
    start(config, Kubelet(config), config.text("server"), token)
    log("info", "k3s agent is up and running")
    notify_ready()
