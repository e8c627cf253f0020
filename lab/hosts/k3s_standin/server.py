"""`k3s server`, from the first look at the disk to the controllers."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from . import (
    agent,
    bootstrap,
    control_plane,
    datastore,
    etcd,
    kube_vip,
    members,
    nodes,
    pki,
    s3,
    tokens,
    web,
)
from .config import Config
from .kubelet import Kubelet
from .manifests import Manifests, define_kinds
from .runtime import Failure, end, log, notify_ready, repeat, retry, spawn, write
from .supervisor import Supervisor

BOOTSTRAPPING = "preparing server: failed to bootstrap cluster data"


@contextmanager
def _during(step: str) -> Iterator[None]:
    try:
        yield
    except Failure as error:
        raise Failure(f"{step}: {error}") from None


class Server:
    def __init__(self, config: Config) -> None:
        self.config = config
        self.folder = config.data / "server"
        self.given = retry(lambda: config.secret("token"), "Cannot read the token")
        agent_token = retry(lambda: config.secret("agent-token"), "Cannot read the agent token")
        saved = self.folder / "token"
        text = self.given or (
            saved.read_text().strip() if saved.exists() else secrets.token_hex(16)
        )
        try:
            self.token = tokens.parse(text)
        except Failure:
            self.token = tokens.Token("", "", is_bootstrap=True)
        if self.token.is_bootstrap:
            raise Failure(
                f"{BOOTSTRAPPING}: failed to normalize server token; "
                "must be in format K10<CA-HASH>::<USERNAME>:<PASSWORD> or <PASSWORD>"
            )
        if agent_token.startswith("K10") and "::node:" in agent_token:
            agent_token = agent_token.partition("::node:")[2]
        self.passwords = {"server": self.token.password, "node": agent_token or self.token.password}

    def run(self) -> None:
        config = self.config
        kubelet = Kubelet(config)
        bootstrap.critical(config)
        self.folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        if (etcd.folder(config) / "tombstone").exists():
            log(
                "info", "tombstone file has been detected, removing etcd data to rejoin the cluster"
            )
            etcd.set_aside(config)
        endpoint = config.text("datastore-endpoint")
        if config.text("server") and not self.given and not etcd.is_initialized(config):
            raise Failure(f"{BOOTSTRAPPING}: K3S_TOKEN is required to join a cluster")
        wants_etcd = not endpoint and (config.is_on("cluster-init") or bool(config.text("server")))
        has_etcd = etcd.is_initialized(config) or wants_etcd
        if config.is_on("cluster-reset"):
            self.reset()
        (self.folder / "db/reset-flag").unlink(missing_ok=True)

        supervisor, storage = self.open_etcd() if has_etcd else self.open_datastore(endpoint)
        self.write_credentials()
        control_plane.start_api_server(config, storage)
        supervisor.api_is_up.set()
        log("info", "Kube API server is now running")
        log("info", "k3s is up and running")
        notify_ready()

        api = control_plane.admin(config)
        if not config.is_on("disable-controller-manager"):
            control_plane.start_controller_manager(config)
        if not config.is_on("disable-scheduler"):
            spawn(lambda: control_plane.start_scheduler(config))
        self.start_controllers(has_etcd)
        if not config.is_on("disable-agent"):
            url = f"https://{config.text('bind-address', '127.0.0.1')}:{config.port}"
            agent.start(config, kubelet, url, self.full_token("node"))
            retry(lambda: self.claim_roles(api, has_etcd), "Unable to set control-plane role label")

    def listen(self, has_etcd: bool) -> Supervisor:
        with _during("preparing server"):
            bootstrap.generate(self.config, self.passwords)
            control_plane.issue_certificates(self.config)
            etcd.issue_certificates(self.config)
            return Supervisor(self.config, self.passwords, has_etcd)

    def open_datastore(self, endpoint: str) -> tuple[Supervisor, dict[str, object]]:
        config = self.config
        with _during("preparing server: creating storage endpoint"):
            opened = datastore.external(config, endpoint) if endpoint else datastore.sqlite(config)
        with _during(BOOTSTRAPPING):
            bootstrap.adopt(config, bootstrap.save(config, opened.store, self.passwords))
        return self.listen(has_etcd=False), opened.api_server_flags

    def open_etcd(self) -> tuple[Supervisor, dict[str, object]]:
        """Data on disk wins over `server`, and `server` over `cluster-init`."""
        config, remote = self.config, None
        if etcd.is_initialized(config):
            log("info", "Managed etcd cluster bootstrap already complete and initialized")
            with _during(BOOTSTRAPPING):
                bootstrap.adopt(config, bootstrap.read_copy(config, self.token.password))
        elif url := config.text("server"):
            with _during(BOOTSTRAPPING):
                remote = self.fetch_bootstrap(url)
        else:
            log("info", "Managed etcd cluster initializing")
        supervisor = self.listen(has_etcd=True)
        if remote:
            etcd.join(config, remote)
        else:
            etcd.start(config)
        local = etcd.connect(config)
        retry(local.check_quorum, "Failed to test etcd connection", pause=0.2)
        retry(lambda: etcd.check_membership(config, local), "Failed to test etcd connection")
        log("info", "ETCD server is now running")
        repeat(members.Members(config).promote_learners, 1, "Failed to manage etcd learners")
        with _during(BOOTSTRAPPING):
            if not remote:
                datastore.migrate_from_sqlite(config, local)
            bootstrap.save(config, local, self.passwords)
            bootstrap.keep_copy(config, local)
        tls = config.tls / "etcd"
        return supervisor, {
            "etcd-servers": etcd.LOCAL,
            "etcd-cafile": tls / "server-ca.crt",
            "etcd-certfile": tls / "client.crt",
            "etcd-keyfile": tls / "client.key",
        }

    def fetch_bootstrap(self, url: str) -> web.Client:
        with (
            _during("failed to check if bootstrap data has been initialized"),
            _during("failed to validate token"),
        ):
            tls = web.context(tokens.trust(url, self.token))
        log("info", "Managed etcd cluster not yet initialized")
        remote = web.Client(url, tls, self.token.header("server"))
        files = remote.get("/v1-k3s/server-bootstrap")
        bootstrap.compare(self.config, remote.get("/v1-k3s/config"))
        bootstrap.adopt(self.config, files)
        return remote

    def reset(self) -> None:
        """Leaves this server as the only member, with its own data or a snapshot's, and exits."""
        config, flag = self.config, self.folder / "db/reset-flag"
        snapshot = config.text("cluster-reset-restore-path")
        if config.text("server"):
            raise Failure(
                "cannot perform cluster-reset while server URL is set - "
                "remove server from configuration before resetting"
            )
        if flag.exists() and not snapshot:
            raise Failure(f"Managed etcd cluster membership was previously reset; remove {flag}")
        if snapshot and (bucket := s3.settings(config)):
            saved = config.text("etcd-snapshot-dir", f"{self.folder}/db/snapshots")
            snapshot = str(s3.Bucket(bucket).download(snapshot, Path(saved)))
        if snapshot:
            etcd.restore(config, Path(snapshot))
        bootstrap.generate(config, self.passwords)
        etcd.issue_certificates(config)
        etcd.start(config, {"force-new-cluster": "true"})
        local = etcd.connect(config)
        retry(local.check_quorum, "Failed to test etcd connection", pause=0.2)
        # After a restore, the snapshot's CAs win over any on disk.
        with _during(BOOTSTRAPPING):
            bootstrap.adopt(config, bootstrap.save(config, local, self.passwords), is_reset=True)
            bootstrap.keep_copy(config, local)
        write(self.folder / "token", self.full_token("server") + "\n")
        write(flag, "")
        log(
            "info",
            "Managed etcd cluster membership has been reset, restart without --cluster-reset flag "
            "now. Backup and delete ${datadir}/server/db on each peer etcd server and "
            "rejoin the nodes",
        )
        end(0)

    def full_token(self, user: str) -> str:
        ca = (self.config.tls / "server-ca.crt").read_bytes()
        return tokens.full(ca, f"{user}:{self.passwords[user]}")

    def write_credentials(self) -> None:
        token = write(self.folder / "token", self.full_token("server") + "\n")
        for link in (self.folder / "node-token", self.folder / "agent-token"):
            link.unlink(missing_ok=True)
            link.symlink_to(token)
        if self.passwords["node"] != self.passwords["server"]:
            write(self.folder / "agent-token", self.full_token("node") + "\n")
        control_plane.write_kubeconfig(self.config)

    def start_controllers(self, has_etcd: bool) -> None:
        config = self.config
        api, serving = control_plane.admin(config), config.tls / control_plane.SERVING
        secret = {
            "metadata": {"name": "k3s-serving"},
            "type": "kubernetes.io/tls",
            "stringData": {
                "tls.crt": pki.crt(serving).read_text(),
                "tls.key": pki.key(serving).read_text(),
            },
        }
        retry(lambda: api.tolerate(409, "POST", nodes.SECRETS, secret), "Failed to save TLS secret")
        retry(lambda: define_kinds(api), "Failed to create CRDs")
        repeat(Manifests(config).deploy, 2, "Failed to process config")
        spawn(lambda: kube_vip.run(config))

        def follow_nodes() -> None:
            for node in api.items(nodes.NODES):
                nodes.forget_password(api, node)

        repeat(follow_nodes, 1, "Failed to sync nodes")
        if has_etcd:
            remover, reporter = members.Members(config), members.Members(config)

            def follow_members() -> None:
                for node in api.items(nodes.NODES):
                    remover.follow(api, node)

            repeat(follow_members, 1, "error syncing managed-etcd-controller")
            repeat(lambda: reporter.report(api), 2, "Unable to set etcd status condition")

    def claim_roles(self, api: web.Client, has_etcd: bool) -> None:
        config = self.config
        roles, notes = ["control-plane"], {}
        if config.version < "v1.34":
            roles.append("master")
        if has_etcd:
            roles.append("etcd")
            notes = {members.NAME: etcd.member_name(config), members.ADDRESS: config.node_ip}
        metadata = {"labels": {nodes.ROLE + role: "true" for role in roles}, "annotations": notes}
        api.patch(f"{nodes.NODES}/{config.node_name}", {"metadata": metadata})


def run(config: Config) -> None:
    log("info", f"Starting k3s {config.version} (stand-in)")
    Server(config).run()
