"""A small HTTP client that keeps its connection."""

import http.client
import json
import ssl
import threading
from collections.abc import Mapping
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .runtime import Failure

Json = dict[str, Any]


class Refused(Failure):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def context(ca: Path | str | None, identity: Path | None = None) -> ssl.SSLContext:
    """`ca` is a file or PEM text, and None trusts anyone. `identity` lacks `.crt` and `.key`."""
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    if ca is None:
        tls.check_hostname = False
        tls.verify_mode = ssl.CERT_NONE
    else:
        tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        tls.load_verify_locations(cadata=ca if isinstance(ca, str) else ca.read_text())
    if identity:
        tls.load_cert_chain(f"{identity}.crt", f"{identity}.key")
    return tls


def _describe(error: Exception, address: str) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"tls: failed to verify certificate: x509: {error.verify_message}"
    if isinstance(error, TimeoutError):
        return "context deadline exceeded"
    if isinstance(error, OSError) and error.strerror and not isinstance(error, ssl.SSLError):
        return f"dial tcp {address}: connect: {error.strerror.lower()}"
    return str(error) or "EOF"


class Client:
    def __init__(
        self,
        url: str,
        tls: ssl.SSLContext | None = None,
        headers: Mapping[str, str] | None = None,
        timeout: float = 10,
    ) -> None:
        self.url = url.rstrip("/")
        self._headers = dict(headers or {})
        self._address = urlsplit(url).netloc
        self._lock = threading.Lock()
        self._connection = (
            http.client.HTTPSConnection(self._address, timeout=timeout, context=tls)
            if url.startswith("https:")
            else http.client.HTTPConnection(self._address, timeout=timeout)
        )

    def send(self, method: str, path: str, body: Json | None = None, kind: str = "json") -> bytes:
        headers = self._headers | {"Content-Type": f"application/{kind}"}
        with self._lock:
            try:
                data = None if body is None else json.dumps(body)
                self._connection.request(method, path, data and data.encode(), headers)
                response = self._connection.getresponse()
                content = response.read()
            except (OSError, http.client.HTTPException) as error:
                self._connection.close()
                cause = _describe(error, self._address)
                raise Failure(f'{method.title()} "{self.url}{path}": {cause}') from None
        if response.status < 300:
            return content
        try:
            message = json.loads(content)["message"]
        except (ValueError, KeyError, TypeError):
            message = f"{self.url}{path}: {response.status} {response.reason}"
        raise Refused(response.status, message)

    def get(self, path: str) -> Json:
        return dict(json.loads(self.send("GET", path)))

    def post(self, path: str, body: Json) -> Json:
        return dict(json.loads(self.send("POST", path, body)))

    def patch(self, path: str, body: Json, kind: str = "strategic-merge-patch+json") -> None:
        self.send("PATCH", path, body, kind)

    def items(self, path: str) -> list[Json]:
        return list(self.get(path)["items"])

    def tolerate(
        self, status: int, method: str, path: str, body: Json | None = None
    ) -> Json | None:
        """None if the server answers with `status`."""
        try:
            return dict(json.loads(self.send(method, path, body)))
        except Refused as refusal:
            if refusal.status != status:
                raise
        return None
