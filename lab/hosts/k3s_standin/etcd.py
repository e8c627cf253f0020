"""The embedded etcd: how it is bootstrapped, joined, restarted and reset."""

import base64
import secrets
import shutil
import ssl
import subprocess
import time
from pathlib import Path

from . import pki, web
from .config import Config
from .runtime import TOOLS, Child, Failure, fatal, log, remembered, retry, with_extra, write
from .web import Json

PROGRAM = TOOLS / "main/bin/etcd"
LOCAL = "https://127.0.0.1:2379"


def _encode(data: str | bytes) -> str:
    return base64.b64encode(data.encode() if isinstance(data, str) else data).decode()


class Etcd:
    """A client, through etcd's JSON gateway."""

    def __init__(self, url: str, tls: ssl.SSLContext | None = None, timeout: float = 10) -> None:
        self._client = web.Client(url, tls, timeout=timeout)

    def call(self, path: str, **body: object) -> Json:
        return self._client.post(f"/v3/{path}", body)

    def members(self) -> list[Json]:
        return list(self.call("cluster/member/list")["members"])

    def check_quorum(self) -> None:
        self.call("kv/range", key=_encode("health"))

    def entries(self, prefix: str) -> dict[str, bytes]:
        end = prefix[:-1] + chr(ord(prefix[-1]) + 1)
        found = self.call("kv/range", key=_encode(prefix), range_end=_encode(end)).get("kvs", [])
        return {base64.b64decode(it["key"]).decode(): base64.b64decode(it["value"]) for it in found}

    def create(self, key: str, value: bytes) -> None:
        is_absent = {"key": _encode(key), "target": "CREATE", "create_revision": 0}
        put = {"request_put": {"key": _encode(key), "value": _encode(value)}}
        self.call("kv/txn", compare=[is_absent], success=[put])


def connect(config: Config, url: str = LOCAL, timeout: float = 10) -> Etcd:
    tls = web.context(config.tls / "etcd/server-ca.crt", config.tls / "etcd/client")
    return Etcd(url, tls, timeout)


def etcdctl(*arguments: str | Path) -> None:
    command = [TOOLS / "main/bin/etcdctl", *arguments]
    ran = subprocess.run(command, capture_output=True, text=True, env={}, check=False)
    if ran.returncode:
        raise Failure(ran.stderr.strip().splitlines()[-1])


def folder(config: Config) -> Path:
    return config.data / "server/db/etcd"


def is_initialized(config: Config) -> bool:
    return (folder(config) / "member/wal").is_dir()


def set_aside(config: Config) -> None:
    if folder(config).exists():
        folder(config).rename(f"{folder(config)}-old-{time.time_ns()}")


def member_name(config: Config) -> str:
    return remembered(folder(config) / "name", lambda: f"{config.node_name}-{secrets.token_hex(4)}")


def node_of(member: Json) -> str:
    return str(member.get("name", "").rpartition("-")[0])


def peer_url(config: Config) -> str:
    return f"https://{config.node_ip}:2380"


def check_membership(config: Config, local: Etcd) -> None:
    """A server whose address has changed never gets past this (`Test` in pkg/etcd/etcd.go)."""
    found = [f"{it.get('name', '')}={it['peerURLs'][0]}" for it in local.members()]
    if (own := f"{member_name(config)}={peer_url(config)}") not in found:
        raise Failure(
            "this server is a not a member of the etcd cluster. "
            f"Found [{' '.join(found)}], expect: {own}"
        )


def issue_certificates(config: Config) -> None:
    tls = config.tls / "etcd"
    hosts = ["localhost", "127.0.0.1", "::1", config.node_name, config.node_ip]
    hosts += config.split("tls-san")
    pki.ensure_leaf(tls / "client", tls / "server-ca", "etcd-client")
    pki.ensure_leaf(tls / "server-client", tls / "server-ca", "etcd-server", hosts=hosts)
    pki.ensure_leaf(tls / "peer-server-client", tls / "peer-ca", "etcd-peer", hosts=hosts)


def start(config: Config, initial: dict[str, str] | None = None) -> Child:
    """With no `initial` flags and no data, this bootstraps a cluster."""
    tls, name = config.tls / "etcd", member_name(config)
    folder(config).chmod(0o700)
    own = f"https://{config.node_ip}:2379"
    flags: dict[str, object] = {
        "name": name,
        "data-dir": folder(config),
        "listen-client-urls": f"{LOCAL},{own}",
        "advertise-client-urls": own,
        "listen-peer-urls": peer_url(config),
        "initial-advertise-peer-urls": peer_url(config),
        "initial-cluster": f"{name}={peer_url(config)}",
        "listen-metrics-urls": "http://127.0.0.1:2381",
        "client-cert-auth": "true",
        "trusted-ca-file": tls / "server-ca.crt",
        "cert-file": tls / "server-client.crt",
        "key-file": tls / "server-client.key",
        "peer-client-cert-auth": "true",
        "peer-trusted-ca-file": tls / "peer-ca.crt",
        "peer-cert-file": tls / "peer-server-client.crt",
        "peer-key-file": tls / "peer-server-client.key",
        # Two fifths of k3s's times.
        "heartbeat-interval": 200,
        "election-timeout": 2000,
        "pre-vote": "true",
        "logger": "zap",
        "log-level": "warn",
    }

    def on_exit(child: Child) -> None:
        if any("permanently removed" in line for line in child.last_lines):
            write(folder(config) / "tombstone", "")
            log(
                "info", "This node has been removed from the cluster - please restart k3s to rejoin"
            )
        fatal(f"etcd stopped: {child.cause()}")

    return Child(PROGRAM, with_extra(flags | (initial or {}), config.all("etcd-arg")), on_exit)


def join(config: Config, server: web.Client) -> None:
    """Enters as a learner, which the leader then promotes."""
    name, own = member_name(config), peer_url(config)

    def enter() -> list[Json] | None:
        voters = [it for it in server.get("/db/info")["members"] if not it.get("isLearner")]
        urls = [
            url for it in voters if own not in it["peerURLs"] for url in it.get("clientURLs", [])
        ]
        failure = Failure("etcdclient: no available endpoints")
        if any(node_of(it) == config.node_name and it["name"] != name for it in voters):
            return None
        for url in urls:
            try:
                cluster = connect(config, url)
                members = cluster.members()
                if any(own in it["peerURLs"] and it.get("name", name) == name for it in members):
                    return members
                added = cluster.call("cluster/member/add", peerURLs=[own], isLearner=True)
                return list(added["members"])
            except Failure as error:
                if "Peer URLs already exists" in str(error):
                    fatal(f"etcd cluster join failed: {error}")
                failure = error
        raise failure

    log("info", f"Adding member {name}={own} to etcd cluster")
    members = retry(enter, "Waiting for other members to finish joining etcd cluster", pause=1)
    if members is None:
        (folder(config) / "name").unlink()
        fatal(
            "etcd cluster join failed: "
            "duplicate node name found, please use a unique name for this node"
        )
    cluster = [
        f"{name if own in it['peerURLs'] else it.get('name', '')}={it['peerURLs'][0]}"
        for it in members
    ]
    start(config, {"initial-cluster": ",".join(cluster), "initial-cluster-state": "existing"})


def restore(config: Config, snapshot: Path) -> None:
    if not snapshot.is_file():
        raise Failure(f"etcd: snapshot path does not exist: {snapshot}")
    name = f"{config.node_name}-{secrets.token_hex(4)}"
    draft = folder(config).with_name("etcd-restored")
    shutil.rmtree(draft, ignore_errors=True)
    if snapshot.suffix == ".zip":
        shutil.unpack_archive(snapshot, snapshot.parent)
        snapshot = snapshot.with_suffix("")
    etcdctl(
        *("snapshot", "restore", snapshot, f"--data-dir={draft}", f"--name={name}"),
        f"--initial-cluster={name}={peer_url(config)}",
        f"--initial-advertise-peer-urls={peer_url(config)}",
    )
    set_aside(config)
    write(draft.rename(folder(config)) / "name", name)
