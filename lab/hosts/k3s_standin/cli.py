"""The command line."""

import os
import platform
import sys
import time
from pathlib import Path

from . import runtime
from .runtime import TOOLS, Failure

MACHINES = {"amd64": "x86_64", "arm64": "aarch64", "arm": "armv7l"}
KUBECONFIG = "/etc/rancher/k3s/k3s.yaml"


def main(version: str, arch: str) -> None:
    if MACHINES[arch] != platform.machine():
        print(f"{sys.argv[0]}: cannot execute binary file: Exec format error", file=sys.stderr)
        sys.exit(126)
    program, arguments = Path(sys.argv[0]).name, sys.argv[1:]
    if program in ("kubectl", "crictl", "ctr"):
        arguments.insert(0, program)
    try:
        match arguments:
            case ["--version" | "-v"]:
                print(f"k3s version {version} (stand-in)\ngo version none")
            case ["kubectl", *rest]:
                _kubectl(rest)
            case ["server" | "agent" | "etcd-snapshot" | "certificate" | "token" as command, *rest]:
                _run(version, command, rest)
            case _:
                raise Failure(f"the lab's stand-in for k3s has no `{' '.join(arguments[:1])}`")
    except (Failure, OSError) as error:
        runtime.fatal(f"Error: {error}")


def _kubectl(arguments: list[str]) -> None:
    if "KUBECONFIG" not in os.environ and os.path.exists(KUBECONFIG):
        os.environ["KUBECONFIG"] = KUBECONFIG
    os.execv(TOOLS / "main/bin/kubectl", ["kubectl", *arguments])


def _run(version: str, command: str, arguments: list[str]) -> None:
    # Loading these takes longer than `--version` and `kubectl` should.
    from . import agent, commands, server
    from .config import Config

    config = Config(version, command, arguments)
    tools = {
        "etcd-snapshot": commands.snapshot,
        "certificate": commands.certificate,
        "token": commands.token,
    }
    if command in tools:
        tools[command](config)
        return
    if os.geteuid() != 0:
        raise Failure(f"{command} must run as root")
    runtime.end_on_signals()
    runtime.spawn(lambda: (server if command == "server" else agent).run(config))
    while True:
        time.sleep(3600)
