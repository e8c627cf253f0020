"""What a kube-vip pod on a server does: it contends for a Lease, and the winner takes the address.

The rules are those of its `manager` command, in ARP mode.
"""

import ipaddress
import re
import socket
import subprocess
import time
from datetime import UTC, datetime
from pathlib import Path

from . import control_plane, web
from .config import TRUE, Config
from .runtime import Failure, log
from .web import Client, Json

IMAGE = re.compile(r"(.*/)?kube-vip(-iptables)?([:@][^/]*)?")


class Manager:
    def __init__(self, config: Config, url: str, pod: Json, settings: dict[str, str]) -> None:
        self._name = config.node_name
        self._address = settings.get("address") or settings.get("vip_address", "")
        self._device = settings.get("vip_interface", "eth0")
        self._lease = settings.get("vip_leasename", "plndr-cp-lock")
        namespace = settings.get("cp_namespace", "kube-system")
        self._leases = f"/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases"
        self._duration = settings.get("vip_leaseduration", "15")
        self._deadline = settings.get("vip_renewdeadline", "10")
        # The pod's own permissions decide.
        account = f"{pod['metadata']['namespace']}:{pod['spec']['serviceAccountName']}"
        tls = web.context(config.tls / "server-ca.crt", config.tls / "client-supervisor")
        self._api = Client(url, tls, {"Impersonate-User": f"system:serviceaccount:{account}"})

    def contend(self) -> None:
        card = Path("/sys/class/net", self._device, "address")
        if not card.exists():
            raise Failure(f"{self._device} is not valid interface")
        try:
            address = ipaddress.IPv4Address(self._address)
            seconds = int(self._duration)
        except ValueError as error:
            raise Failure(str(error)) from None
        if not self._wins(seconds):
            self.release()
            return
        # The address lapses unless it is renewed, as it does when kube-vip loses the API.
        self._ip("replace", "valid_lft", self._deadline, "preferred_lft", self._deadline)
        mac = bytes.fromhex(card.read_text().replace(":", ""))
        announcement = bytes.fromhex("0001 0800 06 04 0002") + (mac + address.packed) * 2
        with socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM) as link:
            link.sendto(announcement, (self._device, 0x0806, 0, 0, b"\xff" * 6))

    def release(self) -> None:
        self._ip("delete")

    def _wins(self, seconds: int) -> bool:
        path, now = f"{self._leases}/{self._lease}", datetime.now(UTC)
        ours = {
            "holderIdentity": self._name,
            "leaseDurationSeconds": seconds,
            "renewTime": now.strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        }
        if not (lease := self._api.tolerate(404, "GET", path)):
            lease = {"metadata": {"name": self._lease}, "spec": ours}
            return self._api.tolerate(409, "POST", self._leases, lease) is not None
        theirs = lease["spec"]
        if theirs.get("holderIdentity", "") not in ("", self._name):
            age = now - datetime.fromisoformat(theirs["renewTime"])
            if age.total_seconds() < theirs["leaseDurationSeconds"]:
                return False
        return self._api.tolerate(409, "PUT", path, lease | {"spec": ours}) is not None

    def _ip(self, verb: str, *options: str) -> None:
        command = ["ip", "address", verb, f"{self._address}/32", "dev", self._device, *options]
        subprocess.run(command, capture_output=True, check=False)


def _settings(pod: Json) -> dict[str, str] | None:
    """None unless the pod is a kube-vip that announces the control plane's address."""
    for container in pod["spec"]["containers"]:
        given = {it["name"]: it["value"] for it in container.get("env", []) if it.get("value")}
        if (
            IMAGE.fullmatch(container["image"])
            and pod["spec"].get("hostNetwork")
            and "deletionTimestamp" not in pod["metadata"]
            and "manager" in container.get("args", [])
            and all(given.get(switch) in TRUE for switch in ("cp_enable", "vip_arp"))
        ):
            return given
    return None


def run(config: Config) -> None:
    api = control_plane.admin(config)
    managers: dict[str, Manager] = {}
    while True:
        time.sleep(1 if managers else 3)
        try:
            pods = api.items(f"/api/v1/pods?fieldSelector=spec.nodeName={config.node_name}")
        except Failure:
            continue
        wanted = {it["metadata"]["uid"]: (it, given) for it in pods if (given := _settings(it))}
        for uid in managers.keys() - wanted.keys():
            managers.pop(uid).release()
        for uid, (pod, settings) in wanted.items():
            if uid not in managers:
                managers[uid] = Manager(config, api.url, pod, settings)
            try:
                managers[uid].contend()
            except Failure as error:
                log("error", f"kube-vip: {error}")
