"""Settings: the environment, then config.yaml and its drop-ins, then the command line."""

import ipaddress
import json
import os
import secrets
import socket
import subprocess
from functools import cached_property
from pathlib import Path

import yaml

from .flags import ALIASES, KINDS, UNSUPPORTED, VARIABLES
from .runtime import TOOLS, Failure, log, remembered
from .web import Json

DEFAULT_FILE = "/etc/rancher/k3s/config.yaml"
TRUE = ("1", "t", "T", "true", "True", "TRUE")
FALSE = ("0", "f", "F", "false", "False", "FALSE")


def _text(value: object) -> str:
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value is None else str(value).strip()


def _read_files(first: Path, is_required: bool) -> dict[str, list[str]]:
    drop_ins = sorted(Path(f"{first}.d").glob("*"))
    files = [path for path in drop_ins if path.suffix.lower() in (".yaml", ".yml")]
    if first.exists():
        files.insert(0, first)
    elif is_required and not files:
        raise Failure(f"stat {first}: no such file or directory")
    values: dict[str, list[str]] = {}
    for path in files:
        try:
            document = yaml.safe_load(path.read_bytes()) or {}
        except yaml.YAMLError as error:
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", "invalid text")
            raise Failure(f"yaml: line {mark.line + 1 if mark else 1}: {problem}") from None
        if not isinstance(document, dict):
            raise Failure("yaml: unmarshal errors: cannot unmarshal into yaml.MapSlice")
        for key, value in document.items():
            name = _text(key).removesuffix("+")
            kept = values.get(name, []) if _text(key).endswith("+") else []
            values[name] = kept + [_text(it) for it in (value if type(value) is list else [value])]
    return values


class Config:
    def __init__(self, version: str, command: str, arguments: list[str]) -> None:
        self.version = version
        self.command = command
        self.operands: list[str] = []
        self._kinds = KINDS[command]
        given = self._parse(arguments)
        named = os.environ.get("K3S_CONFIG_FILE") or dict(given).get("config")
        self.pairs: list[tuple[str, str]] = []
        for key, values in _read_files(Path(named or DEFAULT_FILE), bool(named)).items():
            if (name := ALIASES.get(key, key)) in self._kinds:
                self.pairs += [(name, value) for value in values]
            elif command in ("server", "agent"):
                log("warning", f"Unknown flag --{key} found in config.yaml, skipping\n")
        self.pairs += given
        for name, value in self.pairs:
            kind = self._kinds[name]
            if kind == "?" and value not in TRUE + FALSE:
                raise Failure(f'invalid boolean value "{value}" for -{name}: parse error')
            if kind == "#" and not value.lstrip("-").isdigit():
                raise Failure(f'invalid value "{value}" for flag -{name}: parse error')
        for name in UNSUPPORTED:
            if self.text(name) not in ("", *FALSE):
                raise Failure(f"the lab's stand-in for k3s does not support --{name}")

    def _parse(self, arguments: list[str]) -> list[tuple[str, str]]:
        pairs = []
        words = iter(arguments)
        for word in words:
            if not word.startswith("-"):
                self.operands.append(word)
                continue
            name, has_value, value = word.lstrip("-").partition("=")
            if name == "o":
                name = "write-kubeconfig" if self.command == "server" else "output"
            name = ALIASES.get(name, name)
            if name not in self._kinds:
                raise Failure(f"flag provided but not defined: -{name}")
            if not has_value:
                following = "true" if self._kinds[name] == "?" else next(words, None)
                if following is None:
                    raise Failure(f"flag needs an argument: -{name}")
                value = following
            pairs.append((name, value))
        return pairs

    def all(self, name: str) -> list[str]:
        return [value for key, value in self.pairs if key == name]

    def split(self, name: str) -> list[str]:
        """A space after a comma stays, as with `SplitStringSlice` in pkg/util."""
        return [part for value in self.all(name) for part in value.split(",") if part]

    def text(self, name: str, default: str = "") -> str:
        values = self.all(name) or [os.environ.get(VARIABLES.get(name, ""), "")]
        return values[-1] or default

    def is_on(self, name: str) -> bool:
        return self.text(name) in TRUE

    def secret(self, name: str) -> str:
        """The flag's value, unless `<name>-file` names a file, for which k3s waits."""
        if not (file := self.text(f"{name}-file")):
            return self.text(name)
        if not Path(file).exists():
            raise Failure(f'Waiting for file "{file}" to be created')
        return Path(file).read_text().strip()

    def networks(
        self, name: str, default: str
    ) -> list[ipaddress.IPv4Network | ipaddress.IPv6Network]:
        networks = []
        for text in self.split(name) or [default]:
            try:
                networks.append(ipaddress.ip_network(text if "/" in text else "", strict=False))
            except ValueError:
                raise Failure(f"invalid {name} {text}: invalid CIDR address: {text}") from None
        return networks

    @property
    def data(self) -> Path:
        return Path(self.text("data-dir", "/var/lib/rancher/k3s"))

    @property
    def tls(self) -> Path:
        return self.data / "server/tls"

    @property
    def port(self) -> int:
        return int(self.text("https-listen-port", "6443"))

    def kubernetes(self, program: str) -> Path:
        return TOOLS / f"kubernetes-{self.version[1:].partition('+')[0]}/bin" / program

    @cached_property
    def node_name(self) -> str:
        name = self.text("node-name", socket.gethostname()).lower()
        if self.is_on("with-node-id"):
            name += "-" + remembered(Path("/etc/rancher/node/id"), lambda: secrets.token_hex(4))
        return name

    @cached_property
    def node_ip(self) -> str:
        for given in self.split("node-ip"):
            try:
                return str(ipaddress.ip_address(given))
            except ValueError:
                raise Failure(f"invalid node-ip: invalid ip format '{given}'") from None
        if not (device := self.text("flannel-iface")):
            if not (routes := _ip("route", "show", "default")):
                raise Failure('no default routes found in "/proc/net/route"')
            device = routes[0]["dev"]
        for card in _ip("address", "show", "dev", device):
            return str(card["addr_info"][0]["local"])
        raise Failure(f"unable to get ip for interface {device}: no such network interface")


def _ip(*arguments: str) -> list[Json]:
    shown = subprocess.run(["ip", "-4", "-json", *arguments], capture_output=True, check=False)
    return list(json.loads(shown.stdout or "[]"))
