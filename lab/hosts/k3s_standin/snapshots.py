"""What a server does when `k3s etcd-snapshot` asks it (pkg/etcd/snapshot_handler.go)."""

import time
import zipfile
from pathlib import Path

from . import etcd, s3
from .config import Config
from .web import Json


def answer(config: Config, request: Json) -> Json:
    """The server's own settings count for what the request leaves out."""
    usual = config.text("etcd-snapshot-dir", f"{config.data}/server/db/snapshots")
    folder = Path(request.get("dir", usual))
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return s3.answer(request, folder, lambda: _on_disk(config, request, folder))


def _on_disk(config: Config, request: Json, folder: Path) -> Json:
    saved = sorted(folder.iterdir(), key=lambda path: path.stat().st_mtime)
    names = request["name"]
    match request["operation"]:
        case "save":
            path = folder / f"{names[0]}-{config.node_name}-{int(time.time())}"
            compress = request.get("compress", config.is_on("etcd-snapshot-compress"))
            return {"created": [_save(config, path, compress).name]}
        case "delete":
            return _delete([path for path in saved if path.name in names])
        case "prune":
            kept = int(request.get("retention", config.text("etcd-snapshot-retention", "5")))
            return _delete([path for path in saved if path.name.startswith(names[0])][: -kept or 0])
        case _:
            return {"items": [_describe(path) for path in saved]}


def _save(config: Config, path: Path, compress: bool) -> Path:
    tls = config.tls / "etcd"
    etcd.etcdctl(
        *(f"--endpoints={etcd.LOCAL}", f"--cacert={tls}/server-ca.crt"),
        *(f"--cert={tls}/client.crt", f"--key={tls}/client.key", "snapshot", "save", path),
    )
    if compress:
        plain, path = path, Path(f"{path}.zip")
        path.touch(mode=0o600)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.write(plain, plain.name)
        plain.unlink()
    return path


def _delete(paths: list[Path]) -> Json:
    for path in paths:
        path.unlink()
    return {"deleted": [path.name for path in paths]}


def _describe(path: Path) -> Json:
    status = path.stat()
    return {
        "name": path.name,
        "location": f"file://{path}",
        "size": status.st_size,
        "created": status.st_mtime,
    }
