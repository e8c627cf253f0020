"""What holds up or ends a kubelet after k3s has reported that it is ready."""

import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

from .config import TRUE, Config
from .runtime import component_exited, end, log, with_extra

# What the kubelet wants, and what Debian has.
KERNEL_FLAGS = {
    "vm.overcommit_memory": ("1", "0"),
    "kernel.panic": ("10", "0"),
    "kernel.panic_on_oops": ("1", "0"),
}


def _flags(config: Config) -> list[str]:
    own = {"protect-kernel-defaults": "true"} if config.is_on("protect-kernel-defaults") else {}
    return with_extra(own, config.all("kubelet-arg"))


def await_runtime(config: Config) -> None:
    """k3s waits for ever for a runtime that it does not start itself (pkg/agent/cri)."""
    path = config.text("container-runtime-endpoint").removeprefix("unix://")
    while path and not Path(path).is_socket():
        log(
            "info",
            "Waiting for CRI startup: rpc error: code = Unavailable desc = connection error: "
            f'desc = "transport: Error while dialing: dial unix {path}: connect: '
            'no such file or directory"',
        )
        time.sleep(0.3)
    time.sleep(2)
    log("info", f"{'CRI' if path else 'containerd'} is now running")


def parse_flags(config: Config) -> None:
    """The real kubelet reads its flags before it obeys `--version`."""
    if not config.all("kubelet-arg"):
        return
    command = [str(config.kubernetes("kubelet")), *_flags(config), "--version"]
    ran = subprocess.run(command, capture_output=True, text=True, check=False)
    if ran.returncode != 0:
        quoted = re.search(r'"command failed" err=(".*")', ran.stderr)
        cause = json.loads(quoted[1]) if quoted else ran.stderr.strip()
        component_exited(config.version, "kubelet", cause)


def start_container_manager(config: Config) -> None:
    """It fails once the kubelet has posted its status and renewed its lease.

    A host shares the machine's kernel, so its settings are taken from /etc/sysctl.d.
    """
    if not any(f"--protect-kernel-defaults={word}" in _flags(config) for word in TRUE):
        return
    files = [path for path in sorted(Path("/etc/sysctl.d").glob("*.conf")) if path.exists()]
    text = "\n".join(path.read_text() for path in files)
    given = dict(re.findall(r"^([\w.]+) *= *(\S+)", text, re.MULTILINE))
    wrong = [
        f"invalid kernel flag: {name.replace('.', '/')}, expected value: {wanted}, "
        f"actual value: {given.get(name, usual)}"
        for name, (wanted, usual) in KERNEL_FLAGS.items()
        if given.get(name, usual) != wanted
    ]
    if wrong:
        time.sleep(1.5)
        header = f"E{time.strftime('%m%d %H:%M:%S')}.000000 {os.getpid():7} kubelet.go:1]"
        sys.stderr.write(
            f'{header} "Failed to start ContainerManager" err="[{", ".join(wrong)}]"\n'
        )
        end(1)
