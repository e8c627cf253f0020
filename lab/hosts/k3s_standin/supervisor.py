"""Port 6443: k3s's own endpoints, and a proxy to kube-apiserver for everything else."""

import base64
import http.client
import json
import socket
import socketserver
import ssl
import threading
from http.server import BaseHTTPRequestHandler
from typing import Any

from . import bootstrap, control_plane, etcd, nodes, pki, snapshots, web
from .config import Config
from .runtime import Failure, spawn
from .web import Json, Refused

AGENTS = {"k3s:agent", "system:nodes", "system:bootstrappers"}
HOP_BY_HOP = ("connection", "transfer-encoding", "content-length", "keep-alive", "upgrade")


class Supervisor(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, config: Config, passwords: dict[str, str], has_etcd: bool) -> None:
        self.config, self.passwords, self.has_etcd = config, passwords, has_etcd
        self.api_is_up = threading.Event()
        tls = config.tls
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        serving = tls / control_plane.SERVING
        self.tls.load_cert_chain(pki.crt(serving), pki.key(serving))
        self.tls.load_verify_locations(tls / "client-ca.crt")
        self.tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        self.tls.verify_mode = ssl.CERT_OPTIONAL
        self.as_nobody = web.context(tls / "server-ca.crt")
        self.as_proxy = web.context(tls / "server-ca.crt", tls / "client-auth-proxy")
        self.api = control_plane.admin(config)
        address = (config.text("bind-address", "0.0.0.0"), config.port)
        try:
            super().__init__(address, Handler)
        except OSError as error:
            cause = (error.strerror or "").lower()
            raise Failure(f"listen tcp :{config.port}: bind: {cause}") from None
        spawn(self.serve_forever)

    def finish_request(self, request: Any, client_address: Any) -> None:
        try:
            request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            with self.tls.wrap_socket(request, server_side=True) as secured:
                Handler(secured, client_address, self)
        except (OSError, http.client.HTTPException):
            pass  # One side has hung up, and now the other hears of it.


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    server: Supervisor
    upstream: http.client.HTTPSConnection | None = None

    def log_message(self, format: str, *args: Any) -> None:
        pass

    def handle_any(self) -> None:
        body = self.read_body()
        path = self.path.partition("?")[0]
        try:
            if path == "/ping":
                self.reply(200, b"pong")
            elif path == "/cacerts":
                self.reply(200, (self.server.config.tls / "server-ca.crt").read_bytes())
            elif path == "/db/info" and self.server.has_etcd:
                self.require({"k3s:server"})
                members = etcd.connect(self.server.config).members()
                self.reply(200, {"members": [it | {"ID": int(it["ID"])} for it in members]})
            elif path == "/db/snapshot" and self.command == "POST":
                self.require({"k3s:server"})
                if not self.server.has_etcd:
                    raise Refused(400, "etcd datastore disabled")
                self.reply(200, snapshots.answer(self.server.config, json.loads(body)))
            elif path == "/v1-k3s/server-bootstrap":
                self.require({"k3s:server"})
                if not self.server.has_etcd:
                    raise Refused(400, "etcd disabled")
                config = self.server.config
                stored = bootstrap.read_copy(config, self.server.passwords["server"])
                self.reply(200, stored or bootstrap.gather(config))
            elif path.startswith("/v1-k3s/"):
                self.require(AGENTS | {"k3s:server"} if path.endswith("/config") else AGENTS)
                self.reply(200, self.answer_agent(path.removeprefix("/v1-k3s/")))
            else:
                self.forward(body)
        except Failure as error:
            code = error.status if isinstance(error, Refused) else 503
            reason = http.HTTPStatus(code).phrase.replace(" ", "")
            status = {"kind": "Status", "apiVersion": "v1", "metadata": {}, "status": "Failure"}
            self.reply(code, status | {"message": str(error), "reason": reason, "code": code})

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = handle_any

    def read_body(self) -> bytes:
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline().partition(b";")[0], 16):
            body += self.rfile.read(size + 2)[:size]
        self.rfile.readline()
        return body

    def reply(self, code: int, content: bytes | Json | list[str]) -> None:
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response_only(code)
        self.send_header("Content-Type", "text/plain" if data is content else "application/json")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(data)

    def subject(self, field: str) -> list[str]:
        names = (self.connection.getpeercert() or {}).get("subject", ())
        return [value for name in names for key, value in name if key == field]

    def groups(self) -> list[str]:
        scheme, _, credentials = self.headers.get("Authorization", "").partition(" ")
        if scheme == "Basic":
            for user, role in (("server", "k3s:server"), ("node", "k3s:agent")):
                pair = f"{user}:{self.server.passwords[user]}"
                if base64.b64encode(pair.encode()).decode() == credentials:
                    return [role]
        if self.subject("commonName"):
            return [*self.subject("organizationName"), "system:authenticated"]
        if scheme == "Bearer":
            reviews = "/apis/authentication.k8s.io/v1/tokenreviews"
            review = self.server.api.post(reviews, {"spec": {"token": credentials}})
            return list(review["status"]["user"].get("groups", []))
        return []

    def require(self, roles: set[str]) -> None:
        if not (groups := self.groups()):
            raise Refused(401, "not authorized")
        if roles.isdisjoint(groups):
            raise Refused(403, "forbidden")

    def answer_agent(self, name: str) -> bytes | Json | list[str]:
        config = self.server.config
        if name == "config":
            return bootstrap.critical(config) | {"HTTPSPort": config.port}
        if name in ("client-ca.crt", "server-ca.crt"):
            return (config.tls / name).read_bytes()
        if not self.server.api_is_up.is_set():
            raise Refused(503, "runtime core not ready")
        if name == "readyz":
            return b"ok"
        if name == "apiservers":
            return [f"{address}:{config.port}" for address in nodes.servers(self.server.api)]
        if name not in ("client-kubelet.crt", "serving-kubelet.crt"):
            raise Refused(404, "not found")
        node, password = self.headers["k3s-Node-Name"], self.headers["k3s-Node-Password"]
        if not node or not password:
            raise Refused(400, "node name or password not set")
        is_own = node == config.node_name and self.client_address[0] in (
            "127.0.0.1",
            config.node_ip,
        )
        nodes.check_password(self.server.api, node, password, is_own)
        if name == "client-kubelet.crt":
            pair = pki.issue(config.tls / "client-ca", f"system:node:{node}", ["system:nodes"])
        else:
            hosts = [node, "localhost", "127.0.0.1", *self.headers.get_all("k3s-Node-IP", [])]
            pair = pki.issue(config.tls / "server-ca", node, hosts=hosts)
        return b"".join(pair)

    def forward(self, body: bytes) -> None:
        """TLS ends here: a client's certificate goes on as an authenticating proxy's headers."""
        if not self.server.api_is_up.is_set():
            raise Refused(503, "apiserver not ready")
        users = self.subject("commonName")
        if self.upstream is None:
            tls = self.server.as_proxy if users else self.server.as_nobody
            port = control_plane.port(self.server.config)
            self.upstream = http.client.HTTPSConnection("127.0.0.1", port, context=tls)
        self.upstream.putrequest(self.command, self.path, True, True)
        headers = [("Content-Length", str(len(body))), *(("X-Remote-User", it) for it in users)]
        headers += [("X-Remote-Group", group) for group in self.subject("organizationName")]
        for name, value in self.headers.items():
            if name.lower() not in HOP_BY_HOP and not name.lower().startswith("x-remote-"):
                headers.append((name, value))
        for name, value in headers:
            self.upstream.putheader(name, value)
        self.upstream.endheaders(body)
        response = self.upstream.getresponse()
        if self.path.partition("?")[0].rstrip("/") == "/version" and response.status == 200:
            self.reply(200, json.load(response) | {"gitVersion": self.server.config.version})
        else:
            self.relay(response)

    def relay(self, response: http.client.HTTPResponse) -> None:
        self.send_response_only(response.status)
        for name, value in response.getheaders():
            self.send_header(name, value)
        self.end_headers()
        if not response.chunked:
            self.wfile.write(response.read())
            return
        while chunk := response.read1():
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        response.close()
        self.wfile.write(b"0\r\n\r\n")
