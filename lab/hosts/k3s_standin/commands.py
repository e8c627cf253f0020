"""`k3s etcd-snapshot`, `k3s certificate` and `k3s token`."""

import base64
import re
import secrets
import shutil
import string
import time
from datetime import UTC, datetime, timedelta

from . import control_plane, nodes, pki, s3, tokens, web
from .config import Config
from .runtime import Failure, log

STAMP = "%Y-%m-%dT%H:%M:%SZ"


def _unknown(config: Config) -> Failure:
    return Failure(
        f"the lab's stand-in for k3s has no `{config.command} {' '.join(config.operands)}`"
    )


def snapshot(config: Config) -> None:
    """The server at `--etcd-server` does the work, whatever port this host's own listens on."""
    request: web.Json = {"name": [config.text("name", "on-demand")]}
    match config.operands:
        case ["save" | "prune" as operation]:
            request["operation"] = operation
        case ["ls" | "list" | "l"]:
            request["operation"] = "list"
        case ["delete", *names] if names:
            request = {"operation": "delete", "name": names}
        case _:
            raise _unknown(config)
    for field in ("dir", "retention"):
        if value := config.text(f"etcd-snapshot-{field}"):
            request[field] = value
    if config.all("etcd-snapshot-compress"):
        request["compress"] = config.is_on("etcd-snapshot-compress")
    request["s3"] = s3.settings(config)

    url = config.text("etcd-server", "https://127.0.0.1:6443")
    text = config.text("etcd-token") or (config.data / "server/token").read_text().strip()
    token = tokens.parse(text)
    server = web.Client(url, web.context(tokens.trust(url, token)), token.header("server"), 120)
    answer = server.post("/db/snapshot", request)
    for field, verb in (("created", "saved"), ("deleted", "deleted")):
        for name in answer.get(field, []):
            log("info", f"Snapshot {name} {verb}.")
    if "items" in answer:
        print("Name Location Size Created")
        for item in answer["items"]:
            created = datetime.fromtimestamp(item["created"], UTC).strftime(STAMP)
            print(item["name"], item["location"], item["size"], created)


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
