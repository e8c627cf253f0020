"""What a server does about Nodes: their passwords and their roles."""

import base64
import hashlib
import secrets

from .runtime import log
from .web import Client, Json, Refused

NODES = "/api/v1/nodes"
SECRETS = "/api/v1/namespaces/kube-system/secrets"
ROLE = "node-role.kubernetes.io/"
FINALIZER = "wrangler.cattle.io/node"


def _hash(password: str, salt: str) -> str:
    key = hashlib.scrypt(password.encode(), salt=bytes.fromhex(salt), n=1024, r=8, p=1)
    return f"$1:{salt}:10:8:1:{base64.b64encode(key).decode().rstrip('=')}"


def check_password(api: Client, node: str, password: str, is_own: bool) -> None:
    """The first password for a name stays. A server lets its own kubelet in whatever it has."""
    name = f"{node}.node-password.k3s"
    secret = {
        "metadata": {"name": name},
        "immutable": True,
        "stringData": {"hash": _hash(password, secrets.token_hex(8))},
    }
    stored = api.tolerate(409, "POST", SECRETS, secret) or api.get(f"{SECRETS}/{name}")
    known = base64.b64decode(stored["data"]["hash"]).decode()
    if known != _hash(password, known.split(":")[1]):
        cause = f"unable to verify password for node {node}: hash does not match"
        if not is_own:
            raise Refused(403, cause)
        log("warning", f"Deferred node password secret validation failed: {cause}")


def servers(api: Client) -> list[str]:
    found = api.items(f"{NODES}?labelSelector={ROLE}control-plane")
    return [it["status"]["addresses"][0]["address"] for it in found]


def update(api: Client, node: Json, **metadata: object) -> None:
    """Does nothing if the Node has changed since it was read: the next round sees that."""
    metadata["resourceVersion"] = node["metadata"]["resourceVersion"]
    path = f"{NODES}/{node['metadata']['name']}"
    try:
        api.patch(path, {"metadata": metadata}, "merge-patch+json")
    except Refused as refusal:
        if refusal.status not in (404, 409):
            raise


def is_finalizing(api: Client, node: Json, finalizer: str) -> bool:
    """Puts the finalizer on a living Node."""
    held = node["metadata"].get("finalizers", [])
    if "deletionTimestamp" in node["metadata"]:
        return finalizer in held
    if finalizer not in held:
        update(api, node, finalizers=[*held, finalizer])
    return False


def release(api: Client, node: Json, finalizer: str) -> None:
    update(api, node, finalizers=[it for it in node["metadata"]["finalizers"] if it != finalizer])


def forget_password(api: Client, node: Json) -> None:
    if is_finalizing(api, node, FINALIZER):
        api.tolerate(404, "DELETE", f"{SECRETS}/{node['metadata']['name']}.node-password.k3s")
        release(api, node, FINALIZER)
