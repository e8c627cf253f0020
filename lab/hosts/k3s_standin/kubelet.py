"""The little of a kubelet that shows in the API: a Node, its lease, and its pods' status."""

import json
import os
import platform
import re
from pathlib import Path

from .config import Config
from .nodes import NODES
from .runtime import Failure, log, now, with_extra
from .web import Client, Json

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"
ARCH = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), "arm")
WORD = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
KEY = re.compile(rf"([a-z0-9]([-a-z0-9.]*[a-z0-9])?/)?{WORD}")
VALUE = re.compile(f"({WORD})?")
RESERVED = re.compile(r"(.*\.)?(kubernetes|k8s)\.io/.*")
ALLOWED = re.compile(
    r"(.*\.)?(kubelet|node)\.kubernetes\.io/.*|(beta\.)?kubernetes\.io/(arch|os)"
    r"|kubernetes\.io/hostname|beta\.kubernetes\.io/instance-type"
    r"|(topology|failure-domain\.beta)\.kubernetes\.io/(region|zone)"
)


def _labels(config: Config) -> dict[str, str]:
    labels = {}
    flags = with_extra(
        {"node-labels": ",".join(config.split("node-label"))}, config.all("kubelet-arg")
    )
    lists = [it.partition("=")[2] for it in flags if it.startswith("--node-labels=")]
    for item in filter(None, ",".join(lists).split(",")):
        key, has_value, value = (part.strip() for part in item.partition("="))
        if not has_value:
            raise Failure("kubelet exited: failed to parse kubelet flag: malformed pair")
        if RESERVED.fullmatch(key) and not ALLOWED.fullmatch(key):
            raise Failure(
                "kubelet exited: failed to validate kubelet flags: unknown 'kubernetes.io' or "
                f"'k8s.io' labels specified with --node-labels: [{key}]"
            )
        if not (KEY.fullmatch(key) and VALUE.fullmatch(value)):
            raise Failure(
                f"kubelet exited: failed to validate kubelet flags: invalid node labels: {item}"
            )
        labels[key] = value
    return labels


def _taints(config: Config) -> list[Json]:
    taints = []
    for item in config.split("node-taint"):
        pair, _, effect = item.partition(":")
        key, _, value = pair.partition("=")
        is_effect = effect in ("NoSchedule", "PreferNoSchedule", "NoExecute")
        if not (is_effect and KEY.fullmatch(key) and VALUE.fullmatch(value)):
            raise Failure(
                f"kubelet exited: failed to parse kubelet flag: invalid taint spec: {item}"
            )
        taints.append({"key": key, "value": value, "effect": effect})
    return taints


class Kubelet:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._name = config.node_name
        self._path = f"{NODES}/{self._name}"
        self._labels, self._taints = _labels(config), _taints(config)
        self.needs_cni = False

    def _metadata(self) -> Json:
        labels = {"kubernetes.io/hostname": self._name, "node.kubernetes.io/instance-type": "k3s"}
        for prefix in ("kubernetes.io", "beta.kubernetes.io"):
            labels |= {f"{prefix}/os": "linux", f"{prefix}/arch": ARCH}
        arguments = [self._config.command]
        for flag, value in self._config.pairs:
            is_secret = re.search("token$|^datastore-endpoint$|-key$", flag)
            arguments += [f"--{flag}", "********" if is_secret else value]
        notes = {
            "k3s.io/hostname": self._name,
            "k3s.io/internal-ip": self._config.node_ip,
            "k3s.io/node-args": json.dumps(arguments, separators=(",", ":")),
        }
        return {"name": self._name, "labels": labels | self._labels, "annotations": notes}

    def register(self, api: Client) -> None:
        """Taints count only for a new Node."""
        spec = {"taints": self._taints, "providerID": f"k3s://{self._name}"}
        node = {"metadata": self._metadata(), "spec": spec, "status": self._status()}
        if api.tolerate(409, "POST", NODES, node) is None:
            api.patch(f"{self._path}/status", {"status": self._status(replace=True)})

    def annotate(self, api: Client) -> None:
        """k3s does this, not its kubelet. Labels are added at every start, and never removed."""
        api.patch(self._path, {"metadata": self._metadata()})
        log("info", f"Annotations and labels have been set successfully on node: {self._name}")

    def _ready(self) -> Json:
        if self.needs_cni and not any(Path("/etc/cni/net.d").glob("*")):
            message = (
                "container runtime network not ready: NetworkReady=false "
                "reason:NetworkPluginNotReady message:Network plugin returns error: "
                "cni plugin not initialized"
            )
            return {"status": "False", "reason": "KubeletNotReady", "message": message}
        message = "kubelet is posting ready status"
        return {"status": "True", "reason": "KubeletReady", "message": message}

    def _status(self, replace: bool = False) -> Json:
        addresses: list[Json] = [{"type": "InternalIP", "address": self._config.node_ip}]
        external = self._config.split("node-external-ip")
        addresses += [{"type": "ExternalIP", "address": address} for address in external]
        addresses.append({"type": "Hostname", "address": self._name})
        times = {"type": "Ready", "lastHeartbeatTime": now(), "lastTransitionTime": now()}
        return {
            "addresses": [*addresses, {"$patch": "replace"}] if replace else addresses,
            "capacity": {"cpu": str(os.cpu_count()), "memory": "4Gi", "pods": "110"},
            "conditions": [self._ready() | times],
            "nodeInfo": {
                "kubeletVersion": self._config.version,
                "machineID": Path("/etc/machine-id").read_text().strip(),
                "bootID": Path("/proc/sys/kernel/random/boot_id").read_text().strip(),
                "kernelVersion": platform.release(),
                "osImage": platform.freedesktop_os_release()["PRETTY_NAME"],
                "operatingSystem": "linux",
                "architecture": ARCH,
            },
        }

    def beat(self, api: Client) -> None:
        """A Node that was deleted stays deleted until the next start."""
        node = api.get(self._path)
        shown = {it["type"]: it["status"] for it in node["status"].get("conditions", [])}
        if shown.get("Ready") != self._ready()["status"]:
            api.patch(f"{self._path}/status", {"status": self._status(replace=True)})
        uid = node["metadata"]["uid"]
        owner = {"apiVersion": "v1", "kind": "Node", "name": self._name, "uid": uid}
        spec = {"holderIdentity": self._name, "leaseDurationSeconds": 40}
        lease = {
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {"name": self._name, "ownerReferences": [owner]},
            "spec": spec | {"renewTime": now().replace("Z", ".000000Z")},
        }
        api.patch(
            f"{LEASES}/{self._name}?fieldManager=kubelet&force=true", lease, "apply-patch+yaml"
        )

    def sync_pods(self, api: Client) -> None:
        """No container runs. A pod that names this Node reads as running, and ends when told to."""
        for pod in api.items(f"/api/v1/pods?fieldSelector=spec.nodeName={self._name}"):
            path = "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])
            shown = {it["type"]: it["status"] for it in pod["status"].get("conditions", [])}
            if "deletionTimestamp" in pod["metadata"]:
                api.tolerate(404, "DELETE", f"{path}?gracePeriodSeconds=0")
            elif shown.get("Ready") != "True":
                ready = {"type": "Ready", "status": "True", "lastTransitionTime": now()}
                api.patch(f"{path}/status", {"status": {"phase": "Running", "conditions": [ready]}})
