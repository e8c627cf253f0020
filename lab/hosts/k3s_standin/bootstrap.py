"""What all servers share: the CAs, keys and passwords, and the settings that must be equal."""

import base64
import hashlib
import ipaddress
import json
import os
import secrets
from datetime import UTC, datetime
from pathlib import Path
from typing import Protocol

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from . import pki
from .config import Config
from .runtime import Failure, log, write
from .web import Json

ENCRYPTION = "cred/encryption-config.json"
PASSWORDS = "cred/passwd"
FILES = {"ServiceKey": "tls/service.key", "EncryptionConfig": ENCRYPTION, "PasswdFile": PASSWORDS}
for _field, _name in zip(
    ["ServerCA", "ClientCA", "RequestHeaderCA", "ETCDPeerCA", "ETCDServerCA"],
    pki.AUTHORITIES,
    strict=True,
):
    FILES |= {_field: f"tls/{_name}.crt", f"{_field}Key": f"tls/{_name}.key"}
FILES["ServiceCurrentKey"] = "tls/service.current.key"

SWITCHES = {
    "DisableCCM": "disable-cloud-controller",
    "DisableHelmController": "disable-helm-controller",
    "DisableNPC": "disable-network-policy",
    "EncryptSecrets": "secrets-encryption",
    "EmbeddedRegistry": "embedded-registry",
    "FlannelIPv6Masq": "flannel-ipv6-masq",
    "FlannelExternalIP": "flannel-external-ip",
    "SupervisorMetrics": "supervisor-metrics",
}
TEXTS = {
    "ClusterDomain": ("cluster-domain", "cluster.local"),
    "EgressSelectorMode": ("egress-selector-mode", "agent"),
    "EncryptProvider": ("secrets-encryption-provider", "aescbc"),
    "FlannelBackend": ("flannel-backend", "vxlan"),
}
RANGES = {
    "ClusterIPRanges": ("cluster-cidr", "10.42.0.0/16"),
    "ServiceIPRanges": ("service-cidr", "10.43.0.0/16"),
}


class Store(Protocol):
    def entries(self, prefix: str) -> dict[str, bytes]: ...

    def create(self, key: str, value: bytes) -> None:
        """Leaves a key that exists as it is."""


def critical(config: Config) -> Json:
    """In the shape in which /v1-k3s/config gives them."""
    settings: Json = {field: config.is_on(flag) for field, flag in SWITCHES.items()}
    settings |= {field: config.text(*flag) for field, flag in TEXTS.items()}
    for field, flag in RANGES.items():
        settings[field] = [
            {"IP": str(it.network_address), "Mask": base64.b64encode(it.netmask.packed).decode()}
            for it in config.networks(*flag)
        ]
        settings[field.removesuffix("s")] = settings[field][0]
    pods, services = (config.networks(*flag) for flag in RANGES.values())
    if [it.version for it in pods] != [it.version for it in services]:
        raise Failure(
            f"cluster-cidr: [{' '.join(map(str, pods))}] and "
            f"service-cidr: [{' '.join(map(str, services))}], "
            "must share the same IP version (IPv4, IPv6 or dual-stack)"
        )
    tenth = [str(network[10]) for network in services]
    for address in (servers := config.split("cluster-dns") or tenth):
        try:
            ipaddress.ip_address(address)
        except ValueError:
            raise Failure(f"invalid cluster-dns address {address}") from None
    if settings["EgressSelectorMode"] not in ("agent", "cluster", "pod", "disabled"):
        raise Failure(f"invalid egress-selector-mode {settings['EgressSelectorMode']}")
    is_disabled = "servicelb" in map(str.strip, config.split("disable"))
    return settings | {
        "ClusterDNSs": servers,
        "ClusterDNS": servers[0],
        "DisableServiceLB": is_disabled,
    }


def compare(config: Config, theirs: Json) -> None:
    flags = SWITCHES | {field: flag for field, (flag, _) in (TEXTS | RANGES).items()}
    flags |= {"ClusterDNSs": "cluster-dns", "DisableServiceLB": "disable-service-lb"}
    ours = critical(config)
    different = [flag for field, flag in flags.items() if ours[field] != theirs.get(field)]
    for flag in different:
        log("warning", f"critical configuration mismatched: {flag}")
    if different:
        raise Failure(
            "failed to validate server configuration: "
            "critical configuration value mismatch between servers"
        )


def generate(config: Config, passwords: dict[str, str]) -> None:
    """New passwords go to the disk alone (`genUsers` in pkg/daemons/control/deps)."""
    pki.ensure_authorities(config.tls)
    roles = {"node": "k3s:agent", "server": "k3s:server"}
    rows = "".join(f"{passwords[user]},{user},{user},{role}\n" for user, role in roles.items())
    path = config.data / "server" / PASSWORDS
    if not path.exists() or path.read_text() != rows:
        write(path, rows)
    path = config.data / "server" / ENCRYPTION
    if config.is_on("secrets-encryption") and not path.exists():
        cipher = config.text(*TEXTS["EncryptProvider"])
        keys = [
            {"name": f"{cipher}key", "secret": base64.b64encode(secrets.token_bytes(32)).decode()}
        ]
        rule = {"resources": ["secrets"], "providers": [{cipher: {"keys": keys}}, {"identity": {}}]}
        kind = {"apiVersion": "apiserver.config.k8s.io/v1", "kind": "EncryptionConfiguration"}
        write(path, json.dumps(kind | {"resources": [rule]}))


def gather(config: Config) -> Json:
    paths = {field: config.data / "server" / name for field, name in FILES.items()}
    return {
        field: {
            "Timestamp": datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat(),
            "Content": base64.b64encode(path.read_bytes()).decode(),
        }
        for field, path in paths.items()
        if path.exists()
    }


def adopt(config: Config, files: Json, is_reset: bool = False) -> None:
    """The cluster's files replace those on disk, unless these were changed after a first start."""
    folders = [config.data / "server" / name for name in ("cred", "tls", "tls/etcd")]
    has_started = not is_reset and all(any(folder.glob("*")) for folder in folders)
    newer = []
    for field, file in files.items():
        path, content = config.data / "server" / FILES[field], base64.b64decode(file["Content"])
        if path.exists() and path.read_bytes() == content:
            continue
        stored = datetime.fromisoformat(file["Timestamp"]).timestamp()
        if has_started and path.exists() and path.stat().st_mtime - stored >= 3:
            newer.append(str(path))
        else:
            os.utime(write(path, content), (stored, stored))
    if newer:
        raise Failure(
            f"{', '.join(newer)} newer than datastore and could cause a cluster outage. "
            "Remove the file(s) from disk and restart to be recreated from datastore."
        )


def _cipher(password: str, salt: bytes) -> AESGCM:
    return AESGCM(hashlib.pbkdf2_hmac("sha1", password.encode(), salt, 4096, 32))


def _key(password: str) -> str:
    return "/bootstrap/" + hashlib.sha256(password.encode()).hexdigest()[:12]


def _unseal(entries: dict[str, bytes], password: str) -> Json:
    if not (value := entries.get(_key(password))):
        raise Failure("bootstrap data already found and encrypted with different token")
    salt, _, encoded = value.partition(b":")
    sealed = base64.b64decode(encoded)
    return dict(json.loads(_cipher(password, salt).decrypt(sealed[:12], sealed[12:], None)))


def save(config: Config, store: Store, passwords: dict[str, str]) -> Json:
    """Stores this server's files only if the datastore has none. Returns the datastore's."""
    password = passwords["server"]
    if not store.entries("/bootstrap"):
        generate(config, passwords)
        salt, nonce = secrets.token_hex(8).encode(), secrets.token_bytes(12)
        sealed = _cipher(password, salt).encrypt(nonce, json.dumps(gather(config)).encode(), None)
        store.create(_key(password), salt + b":" + base64.b64encode(nonce + sealed))
    return _unseal(store.entries("/bootstrap"), password)


def _copy(config: Config) -> Path:
    return config.data / "server/db/etcd/bootstrap.json"


def keep_copy(config: Config, store: Store) -> None:
    """Before it starts, k3s reads its member's data with a temporary etcd. A copy is cheaper."""
    entries = {key: value.decode() for key, value in store.entries("/bootstrap").items()}
    write(_copy(config), json.dumps(entries))


def read_copy(config: Config, password: str) -> Json:
    """Empty until this server's etcd has had a quorum."""
    if not _copy(config).exists():
        return {}
    entries = json.loads(_copy(config).read_text())
    return _unseal({key: value.encode() for key, value in entries.items()}, password)
