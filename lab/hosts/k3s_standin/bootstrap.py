"""What all servers share: the CAs and keys, and the settings that must be equal."""

import base64
import hashlib
import ipaddress
import json
import secrets
from datetime import UTC, datetime
from typing import Protocol

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from . import pki
from .config import Config
from .runtime import Failure, log, write
from .web import Json

ENCRYPTION = "cred/encryption-config.json"
FILES = {"ServiceKey": "tls/service.key", "EncryptionConfig": ENCRYPTION}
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
    tenth = [str(network[10]) for network in config.networks(*RANGES["ServiceIPRanges"])]
    for address in (servers := config.split("cluster-dns") or tenth):
        try:
            ipaddress.ip_address(address)
        except ValueError:
            raise Failure(f"invalid cluster-dns address {address}") from None
    if settings["EgressSelectorMode"] not in ("agent", "cluster", "pod", "disabled"):
        raise Failure(f"invalid egress-selector-mode {settings['EgressSelectorMode']}")
    is_disabled = "servicelb" in config.split("disable")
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


def generate(config: Config) -> None:
    pki.ensure_authorities(config.tls)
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


def adopt(config: Config, files: Json) -> None:
    """The cluster's files replace those on disk, unless these were changed after a first start."""
    has_started = (config.data / "server/cred/passwd").exists()
    newer = []
    for field, file in files.items():
        path, content = config.data / "server" / FILES[field], base64.b64decode(file["Content"])
        if path.exists() and path.read_bytes() == content:
            continue
        stored = datetime.fromisoformat(file["Timestamp"]).timestamp()
        if has_started and path.exists() and path.stat().st_mtime - stored >= 3:
            newer.append(str(path))
        else:
            write(path, content)
    if newer:
        raise Failure(
            f"{', '.join(newer)} newer than datastore and could cause a cluster outage. "
            "Remove the file(s) from disk and restart to be recreated from datastore."
        )


def _cipher(password: str, salt: bytes) -> AESGCM:
    return AESGCM(hashlib.pbkdf2_hmac("sha1", password.encode(), salt, 4096, 32))


def reconcile(config: Config, store: Store, password: str) -> None:
    """Stores this server's files if the datastore has none, and takes the datastore's."""
    key = "/bootstrap/" + hashlib.sha256(password.encode()).hexdigest()[:12]
    if not store.entries("/bootstrap"):
        generate(config)
        salt, nonce = secrets.token_hex(8).encode(), secrets.token_bytes(12)
        sealed = _cipher(password, salt).encrypt(nonce, json.dumps(gather(config)).encode(), None)
        store.create(key, salt + b":" + base64.b64encode(nonce + sealed))
    if not (value := store.entries("/bootstrap").get(key)):
        raise Failure("bootstrap data already found and encrypted with different token")
    salt, _, encoded = value.partition(b":")
    sealed = base64.b64decode(encoded)
    adopt(config, json.loads(_cipher(password, salt).decrypt(sealed[:12], sealed[12:], None)))
