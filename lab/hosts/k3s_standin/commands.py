"""`k3s etcd-snapshot`, `k3s certificate` and `k3s token`."""

import base64
import re
import secrets
import shutil
import string
import time
import zipfile
from datetime import UTC, datetime, timedelta
from pathlib import Path

from . import control_plane, etcd, nodes, pki, tokens
from .config import Config
from .runtime import Failure, log

STAMP = "%Y-%m-%dT%H:%M:%SZ"


def _unknown(config: Config) -> Failure:
    return Failure(
        f"the lab's stand-in for k3s has no `{config.command} {' '.join(config.operands)}`"
    )


def snapshot(config: Config) -> None:
    if not etcd.is_initialized(config):
        raise Failure("etcd datastore disabled")
    # k3s asks the running server to do these.
    etcd.connect(config).members()
    folder = Path(config.text("etcd-snapshot-dir", f"{config.data}/server/db/snapshots"))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    prefix = config.text("name", "on-demand")
    saved = sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime)
    match config.operands:
        case ["save"]:
            _save(config, folder / f"{prefix}-{config.node_name}-{int(time.time())}")
        case ["ls" | "list" | "l"]:
            print("Name Location Size Created")
            for path in saved:
                created = datetime.fromtimestamp(path.stat().st_mtime, UTC).strftime(STAMP)
                print(path.name, f"file://{path}", path.stat().st_size, created)
        case ["delete", *names] if names:
            _delete([path for path in saved if path.name in names])
        case ["prune"]:
            kept = int(config.text("etcd-snapshot-retention", "5"))
            _delete([path for path in saved if path.name.startswith(prefix)][: -kept or 0])
        case _:
            raise _unknown(config)


def _save(config: Config, path: Path) -> None:
    tls = config.tls / "etcd"
    etcd.etcdctl(
        *(f"--endpoints={etcd.LOCAL}", f"--cacert={tls}/server-ca.crt"),
        *(f"--cert={tls}/client.crt", f"--key={tls}/client.key", "snapshot", "save", path),
    )
    if config.is_on("etcd-snapshot-compress"):
        plain, path = path, Path(f"{path}.zip")
        path.touch(mode=0o600)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(plain, plain.name)
        plain.unlink()
    log("info", f"Snapshot {path.name} saved.")


def _delete(paths: list[Path]) -> None:
    for path in paths:
        path.unlink()
        log("info", f"Snapshot {path.name} deleted.")


def certificate(config: Config) -> None:
    found = [*config.tls.rglob("*.crt"), *config.data.glob("agent/*.crt")]
    leaves = sorted(path for path in found if not path.stem.endswith("-ca"))
    if config.all("service") or config.text("output", "text") != "text":
        raise Failure("the lab's stand-in for k3s takes neither --service nor --output here")
    match config.operands:
        case ["check"]:
            for path in leaves:
                leaf = pki.certificates(path.read_bytes())[0]
                name = f"{path}: certificate {leaf.subject.rfc4514_string()}"
                end = leaf.not_valid_after.strftime(STAMP)
                if (left := leaf.not_valid_after - datetime.utcnow()) < timedelta():
                    log("error", f"{name} expired at {end}")
                elif left < pki.RENEWAL:
                    log("warning", f"{name} will expire within {pki.RENEWAL.days} days at {end}")
                else:
                    log("info", f"{name} is ok, expires at {end}")
        case ["rotate"]:
            backup = config.data / ("server" if config.tls.exists() else "agent")
            backup /= f"tls-{int(time.time())}"
            backup.mkdir(mode=0o700)
            for path in leaves:
                for part in (path, path.with_suffix(".key")):
                    shutil.move(part, backup / part.name)
            log(
                "info",
                f"Successfully backed up certificates to {backup}, "
                "please restart k3s server or agent to rotate certificates",
            )
        case _:
            raise _unknown(config)


def _invent() -> str:
    letters = [secrets.choice(string.ascii_lowercase + string.digits) for _ in range(22)]
    return "".join([*letters[:6], ".", *letters[6:]])


def token(config: Config) -> None:
    match config.operands:
        case ["generate"]:
            print(_invent())
        case ["create", *given]:
            _create_token(config, given[0] if given else _invent())
        case ["list"]:
            print("TOKEN EXPIRES DESCRIPTION")
            query = "?fieldSelector=type=bootstrap.kubernetes.io/token"
            for secret in control_plane.admin(config).items(nodes.SECRETS + query):
                data = {key: base64.b64decode(it).decode() for key, it in secret["data"].items()}
                print(
                    data["token-id"], data.get("expiration", "<never>"), data.get("description", "")
                )
        case ["delete", *names] if names:
            for name in names:
                path = f"{nodes.SECRETS}/bootstrap-token-{name.partition('.')[0]}"
                control_plane.admin(config).send("DELETE", path)
        case _:
            raise _unknown(config)


def _create_token(config: Config, text: str) -> None:
    if not tokens.BOOTSTRAP.fullmatch(text):
        raise Failure(f"the bootstrap token was not of the form {tokens.BOOTSTRAP.pattern}")
    identifier, _, secret = text.partition(".")
    groups = config.split("groups") or ["system:bootstrappers:k3s:default-node-token"]
    data = {"token-id": identifier, "token-secret": secret, "auth-extra-groups": ",".join(groups)}
    data["description"] = config.text("description")
    for usage in config.split("usages") or ["signing", "authentication"]:
        data[f"usage-bootstrap-{usage}"] = "true"
    if not re.fullmatch(r"0|(\d+[hms])+", ttl := config.text("ttl", "24h")):
        raise Failure(f'invalid value "{ttl}" for flag -ttl: parse error')
    units = {"h": 3600, "m": 60, "s": 1}
    if seconds := sum(int(count) * units[unit] for count, unit in re.findall(r"(\d+)(\D)", ttl)):
        data["expiration"] = (datetime.now(UTC) + timedelta(seconds=seconds)).strftime(STAMP)
    metadata = {"name": f"bootstrap-token-{identifier}"}
    body = {"metadata": metadata, "type": "bootstrap.kubernetes.io/token", "stringData": data}
    control_plane.admin(config).post(nodes.SECRETS, body)
    print(tokens.full((config.tls / "server-ca.crt").read_bytes(), text))
