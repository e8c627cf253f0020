"""Applies the files in the server's `manifests` folder, at the start and when they change."""

import hashlib
import subprocess
from pathlib import Path

from . import control_plane
from .config import Config
from .runtime import TOOLS, Failure, log
from .web import Client

KINDS = {
    "Addon": "k3s.cattle.io",
    "HelmChart": "helm.cattle.io",
    "HelmChartConfig": "helm.cattle.io",
}
ADDONS = "/apis/k3s.cattle.io/v1/namespaces/kube-system/addons"


def define_kinds(api: Client) -> None:
    for kind, group in KINDS.items():
        schema = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        version = {"name": "v1", "served": True, "storage": True}
        spec = {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": f"{kind.lower()}s"},
            "versions": [version | {"schema": {"openAPIV3Schema": schema}}],
        }
        definition = {"metadata": {"name": f"{kind.lower()}s.{group}"}, "spec": spec}
        path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
        api.tolerate(409, "POST", path, definition)


class Manifests:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._api = control_plane.admin(config)
        self._folder = config.data / "server/manifests"
        self._folder.mkdir(mode=0o700, exist_ok=True)
        self._applied: dict[Path, str] = {}

    def deploy(self) -> None:
        failures = []
        for path in sorted(self._folder.rglob("*")):
            is_manifest = path.suffix.lower() in (".yaml", ".yml", ".json") and path.name[0] != "."
            if is_manifest and path.is_file() and not Path(f"{path}.skip").exists():
                try:
                    self._deploy(path)
                except (Failure, OSError) as error:
                    failures.append(f"failed to process {path}: {error}")
        if failures:
            raise Failure("; ".join(failures))

    def _deploy(self, path: Path) -> None:
        name, content = path.name.partition(".")[0], path.read_bytes()
        names = {path.stem, *path.relative_to(self._folder).parts[:-1]}
        if not names.isdisjoint(map(str.strip, self._config.split("disable"))):
            self._kubectl(content, "delete", "--ignore-not-found", "--wait=false")
            self._api.tolerate(404, "DELETE", f"{ADDONS}/{name}")
            path.unlink()
        elif self._applied.get(path) != (checksum := hashlib.sha256(content).hexdigest()):
            kind = {"apiVersion": "k3s.cattle.io/v1", "kind": "Addon"}
            self._api.tolerate(409, "POST", ADDONS, kind | {"metadata": {"name": name}})
            self._kubectl(
                content, "apply", "--server-side", "--force-conflicts", "--validate=false"
            )
            spec = {"source": str(path), "checksum": checksum}
            self._api.patch(f"{ADDONS}/{name}", {"spec": spec}, "merge-patch+json")
            self._applied[path] = checksum
            log("info", f'Applied manifest at "{path}"')

    def _kubectl(self, content: bytes, *arguments: str) -> None:
        credentials = control_plane.credentials(self._config, "supervisor")
        ran = subprocess.run(
            [TOOLS / "main/bin/kubectl", *arguments, "--filename=-"],
            input=content,
            capture_output=True,
            env={"KUBECONFIG": str(credentials), "HOME": str(self._config.data / "server/cred")},
            check=False,
        )
        if ran.returncode and b"no objects passed" not in ran.stderr:
            raise Failure(ran.stderr.decode(errors="replace").strip())
