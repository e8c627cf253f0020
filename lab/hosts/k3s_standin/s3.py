"""Snapshots in S3, as in pkg/etcd/s3/s3.go and pkg/etcd/snapshot.go."""

import hashlib
import hmac
import http.client
import posixpath
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import quote
from xml.etree import ElementTree

from .config import TRUE, Config
from .runtime import Failure, log, write
from .web import Json, Refused

Settings = dict[str, str]


def settings(config: Config) -> Settings | None:
    """None unless S3 is on. The names lack `etcd-s3-`."""
    given = {name[8:]: value for name, value in config.pairs if name.startswith("etcd-s3-")}
    usual = {"endpoint": "s3.amazonaws.com", "region": "us-east-1", "folder": ""}
    usual["retention"] = config.text("etcd-snapshot-retention", "5")
    return usual | given if config.is_on("etcd-s3") else None


def answer(request: Json, folder: Path, on_disk: Callable[[], Json]) -> Json:
    """Adds the bucket's part to a request of `k3s etcd-snapshot`."""
    if not request.get("s3"):
        return on_disk()
    operation, names = request["operation"], request["name"]
    if operation in ("list", "delete"):
        bucket, result = Bucket(request["s3"]), on_disk()
        if operation == "list":
            return {"items": result["items"] + bucket.snapshots()}
        return {"deleted": result["deleted"] + bucket.delete(names)}
    result = on_disk()
    # These succeed even when S3 fails.
    try:
        bucket = Bucket(request["s3"])
        if operation == "save":
            bucket.upload(folder / result["created"][0])
        else:
            result["deleted"] += bucket.prune(names[0])
    except Failure as error:
        log("warning", f"Unable to {operation} snapshots in S3: {error}")
    return result


class Bucket:
    def __init__(self, given: Settings) -> None:
        self._settings = given
        self._name = given.get("bucket", "")
        try:
            self._check()
        except Failure as error:
            raise Failure(f"failed to initialize S3 client: {error}") from None

    def _check(self) -> None:
        if not self._name:
            raise Failure("s3 bucket name was not set")
        # k3s would go on to ask a metadata address.
        if not (self._settings.get("access-key") and self._settings.get("secret-key")):
            raise Failure("failed to get credentials")
        try:
            self._send("HEAD")
        except Failure as error:
            if isinstance(error, Refused) and error.status == 404:
                raise Failure(f"bucket {self._name} does not exist") from None
            raise Failure(f"failed to test for existence of bucket {self._name}: {error}") from None

    def upload(self, path: Path) -> None:
        self._send("PUT", self._key(path.name), path.read_bytes())
        log("info", f"S3 upload complete for {path.name}")

    def download(self, name: str, folder: Path) -> Path:
        log("info", f"Retrieving etcd snapshot {name} from S3")
        try:
            return write(folder / name.lstrip("/"), self._send("GET", self._key(name)))
        except Failure as error:
            raise Failure(f"failed to download snapshot from S3: {error}") from None

    def snapshots(self, prefix: str = "") -> list[Json]:
        """Oldest first."""
        query = f"list-type=2&prefix={quote(self._key(prefix), safe='')}"
        found: list[Json] = []
        for item in ElementTree.fromstring(self._send("GET", query=query)).iterfind("{*}Contents"):
            key, size, time = (
                item.findtext("{*}" + it, "") for it in ("Key", "Size", "LastModified")
            )
            place = {"name": posixpath.basename(key), "location": f"s3://{self._name}/{key}"}
            created = datetime.fromisoformat(time).timestamp()
            found.append({**place, "size": int(size), "created": created})
        return sorted(found, key=lambda it: it["created"])

    def delete(self, names: list[str]) -> list[str]:
        """Returns those that were there."""
        present = [it["name"] for it in self.snapshots() if it["name"] in names]
        for name in present:
            self._send("DELETE", self._key(name))
        return present

    def prune(self, prefix: str) -> list[str]:
        kept = max(int(self._settings["retention"]), 0)
        return self.delete([it["name"] for it in self.snapshots(prefix)[:-kept]])

    def _key(self, name: str) -> str:
        return "/".join(part for part in f"{self._settings['folder']}/{name}".split("/") if part)

    def _send(self, method: str, key: str = "", body: bytes = b"", query: str = "") -> bytes:
        host, path = self._settings["endpoint"], quote(f"/{self._name}/{key}")
        try:
            connection = http.client.HTTPConnection(host, timeout=30)
            if self._settings.get("insecure") not in TRUE:
                connection = http.client.HTTPSConnection(host, timeout=30)
            headers = _sign(self._settings, f"{method}\n{path}\n{query}", host, body)
            connection.request(method, f"{path}?{query}".rstrip("?"), body, headers)
            response = connection.getresponse()
            content = response.read()
        except (OSError, http.client.HTTPException) as error:
            raise Failure(f'{method.title()} "{host}{path}": {error}') from None
        if response.status >= 300:
            code = content.decode().partition("<Code>")[2].partition("<")[0]
            raise Refused(response.status, code or response.reason)
        return content


def _sign(given: Settings, request: str, host: str, body: bytes) -> dict[str, str]:
    time, payload = datetime.now(UTC).strftime("%Y%m%dT%H%M%SZ"), hashlib.sha256(body).hexdigest()
    headers = {"host": host, "x-amz-content-sha256": payload, "x-amz-date": time}
    names, lines = ";".join(headers), "".join(f"{name}:{it}\n" for name, it in headers.items())
    digest = hashlib.sha256(f"{request}\n{lines}\n{names}\n{payload}".encode()).hexdigest()
    scope = f"{time[:8]}/{given['region']}/s3/aws4_request"
    key = f"AWS4{given['secret-key']}".encode()
    for part in (*scope.split("/"), f"AWS4-HMAC-SHA256\n{time}\n{scope}\n{digest}"):
        key = hmac.digest(key, part.encode(), "sha256")
    credential = f"Credential={given['access-key']}/{scope}"
    fields = f"{credential}, SignedHeaders={names}, Signature={key.hex()}"
    return headers | {"authorization": f"AWS4-HMAC-SHA256 {fields}"}
