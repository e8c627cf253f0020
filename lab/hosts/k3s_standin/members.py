"""Keeps etcd's members and the Nodes in step."""

import time

from . import etcd, nodes
from .config import Config
from .runtime import Failure, log, now
from .web import Client, Json

PREFIX = "etcd.k3s.cattle.io/"
NAME, ADDRESS = f"{PREFIX}node-name", f"{PREFIX}node-address"
REMOVE, REMOVED = f"{PREFIX}remove", f"{PREFIX}removed-node-name"
FINALIZER = "wrangler.cattle.io/managed-etcd-controller"
LEARNER_STALL = 300
CONDITIONS = {
    "MemberNotLearner": "Node is a voting member of the etcd cluster",
    "MemberIsLearner": "Node has not been promoted to voting member of the etcd cluster",
    "Unhealthy": "Node is unhealthy",
    "NotAMember": "Node is not a member of the etcd cluster",
}


class Members:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._local = etcd.connect(config)
        self._peers: dict[str, etcd.Etcd] = {}
        self._learning_since: dict[str, float] = {}

    def _leads(self) -> bool:
        status = self._local.call("maintenance/status")
        return bool(status.get("leader") == status["header"]["member_id"])

    def promote_learners(self) -> None:
        members = self._local.members() if self._leads() else []
        for learner in [member for member in members if member.get("isLearner")]:
            since = self._learning_since.setdefault(learner["ID"], time.monotonic())
            try:
                self._local.call("cluster/member/promote", ID=learner["ID"])
                log("info", f"Promoted learner {learner.get('name', '')}")
            except Failure:
                if time.monotonic() - since > LEARNER_STALL:
                    self._local.call("cluster/member/remove", ID=learner["ID"])
                    log("warning", f"Removed learner {learner.get('name', '')} from etcd cluster")

    def _reason(self, member: Json | None) -> str:
        if member is None:
            return "NotAMember"
        if member.get("isLearner"):
            return "MemberIsLearner"
        try:
            for url in member.get("clientURLs", [])[:1]:
                if url not in self._peers:
                    self._peers[url] = etcd.connect(self._config, url, timeout=5)
                self._peers[url].call("maintenance/status")
        except Failure:
            return "Unhealthy"
        return "MemberNotLearner"

    def report(self, api: Client) -> None:
        """The leader keeps the condition EtcdIsVoter on every etcd Node."""
        if not self._leads():
            return
        found = api.items(f"{nodes.NODES}?labelSelector={nodes.ROLE}etcd")
        members = {member.get("name", ""): member for member in self._local.members()}
        for node in found:
            reason = self._reason(members.get(node["metadata"]["annotations"].get(NAME)))
            shown = {it["type"]: it.get("reason") for it in node["status"].get("conditions", [])}
            if shown.get("EtcdIsVoter") != reason:
                condition = {
                    "type": "EtcdIsVoter",
                    "status": str(reason == "MemberNotLearner"),
                    "reason": reason,
                    "message": CONDITIONS[reason],
                    "lastHeartbeatTime": now(),
                    "lastTransitionTime": now(),
                }
                path = f"{nodes.NODES}/{node['metadata']['name']}/status"
                api.patch(path, {"status": {"conditions": [condition]}})

    def _remove(self, notes: Json) -> None:
        """The name and the address must both match."""
        if NAME not in notes or ADDRESS not in notes:
            raise Failure("node name annotation for node not found")
        for member in self._local.members():
            is_there = f"https://{notes[ADDRESS]}:2380" in member["peerURLs"]
            if is_there and member.get("name") == notes[NAME]:
                log("info", f"Removing name={notes[NAME]} address={notes[ADDRESS]} from etcd")
                self._local.call("cluster/member/remove", ID=member["ID"])

    def follow(self, api: Client, node: Json) -> None:
        """Removes the member of a Node that is deleted, or annotated for removal."""
        notes = node["metadata"].get("annotations", {})
        is_member = f"{nodes.ROLE}etcd" in node["metadata"].get("labels", {})
        if nodes.is_finalizing(api, node, FINALIZER):
            if is_member and not notes.get(REMOVED):
                self._remove(notes)
            nodes.release(api, node, FINALIZER)
        elif is_member and REMOVE in notes and REMOVED in notes:
            if notes.get(NAME, notes[REMOVED]) != notes[REMOVED]:
                nodes.update(api, node, annotations={REMOVED: None, REMOVE: "false"})
        elif is_member and notes.get(REMOVE, "").lower() == "true":
            self._remove(notes)
            nodes.update(api, node, annotations={REMOVED: notes[NAME], NAME: None, ADDRESS: None})
