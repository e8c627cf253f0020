"""The process: its log, its threads, its children, and how it ends."""

import json
import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn, TypeVar

T = TypeVar("T")
TOOLS = Path("/opt/slipway-lab/tools")
# Trades memory for a start that takes less CPU.
CHILD_ENVIRONMENT = {"PATH": os.defpath, "GOGC": "300"}
if os.uname().machine == "aarch64":
    CHILD_ENVIRONMENT["ETCD_UNSUPPORTED_ARCH"] = "arm64"

_children: list[subprocess.Popen[str]] = []
_ending = threading.Lock()


class Failure(Exception):
    """An error whose text is worded for the journal."""


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def log(level: str, message: str) -> None:
    sys.stderr.write(f'time="{now()}" level={level} msg={json.dumps(message)}\n')


def end(status: int, last_words: str = "") -> NoReturn:
    """Ends the process from any thread. Only a clean end lets etcd hand over its leadership."""
    _ending.acquire()
    for child in reversed(_children):
        is_gentle = status == 0 and "/bin/etcd" in str(child.args)
        child.send_signal(signal.SIGTERM if is_gentle else signal.SIGKILL)
        try:
            child.wait(timeout=10)
        except subprocess.TimeoutExpired:
            child.kill()
    if last_words:
        log("fatal", last_words)
    sys.stdout.flush()
    os._exit(status)


def fatal(message: str) -> NoReturn:
    end(1, message)


def component_exited(version: str, name: str, cause: str) -> NoReturn:
    """k3s ends with any of its parts (pkg/executor/embed). Since 1.34 that counts as a success."""
    message = f"{name} exited: {cause}"
    if version < "v1.34":
        log("error", message)
        end(1)
    log("error", f"Shutdown request received: {json.dumps(message)}")
    log("info", "Shutting down /v1, Kind=Node workers")
    end(0)


def end_on_signals() -> None:
    def stop(*_: object) -> None:
        log("info", "Shutdown request received")
        threading.Thread(target=end, args=[0]).start()

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)


def notify_ready() -> None:
    if path := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
            systemd.sendto(b"READY=1\n", path)


def spawn(work: Callable[[], object]) -> None:
    def guarded() -> None:
        try:
            work()
        except Exception as error:
            fatal(f"Error: {error}" if isinstance(error, Failure) else f"Error: {error!r}")

    threading.Thread(target=guarded, daemon=True).start()


def retry(work: Callable[[], T], complaint: str, level: str = "info", pause: float = 0.5) -> T:
    """Tries until it works, and complains every five seconds."""
    complained = 0.0
    while True:
        try:
            return work()
        except Failure as error:
            if time.monotonic() - complained > 5:
                complained = time.monotonic()
                log(level, f"{complaint}: {error}")
        time.sleep(pause)


def repeat(work: Callable[[], object], period: float, complaint: str) -> None:
    def loop() -> None:
        while True:
            retry(work, complaint, "error", period)
            time.sleep(period)

    spawn(loop)


def with_extra(flags: Mapping[str, object], extra: list[str]) -> list[str]:
    """A user's `name=value` replaces the flag of that name."""
    given: dict[str, list[str]] = {}
    for item in extra:
        name, has_value, value = item.lstrip("-").partition("=")
        given.setdefault(name, []).append(value if has_value else "true")
    merged = {name: [str(value)] for name, value in flags.items()} | given
    return [f"--{name}={value}" for name, values in sorted(merged.items()) for value in values]


class Child:
    """A program that k3s has built in. It cannot outlive this process."""

    def __init__(self, program: Path, flags: list[str], on_exit: Callable[["Child"], None]) -> None:
        self.last_lines: list[str] = []
        self._is_wanted = True
        started = threading.Event()

        # The kernel's death signal follows the thread that forked, so that thread stays.
        def watch() -> None:
            self._process = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", str(program), *flags],
                env=CHILD_ENVIRONMENT,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                errors="replace",
            )
            _children.append(self._process)
            started.set()
            for line in self._process.stdout or []:
                if line.strip():
                    self.last_lines = [*self.last_lines[-49:], line.strip()]
                if not line.startswith(("I0", "I1", "W0", "W1", '{"level":"info"')):
                    sys.stderr.write(line)
            self._process.wait()
            if self._is_wanted and not _ending.locked():
                on_exit(self)

        log("info", f"Running {program.name} {' '.join(flags)}")
        spawn(watch)
        started.wait()

    def cause(self) -> str:
        errors = [line for line in self.last_lines if line.startswith("Error: ")]
        return (errors or self.last_lines or ["killed"])[-1].removeprefix("Error: ")

    def stop(self) -> None:
        self._is_wanted = False
        self._process.terminate()
        self._process.wait()


def write(path: Path, content: str | bytes, mode: int = 0o600) -> Path:
    path.parent.mkdir(mode=0o755, parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.tmp")
    draft.touch(mode=0o600)
    draft.write_bytes(content.encode() if isinstance(content, str) else content)
    draft.chmod(mode)
    return draft.replace(path)


def remembered(path: Path, invent: Callable[[], str]) -> str:
    if not path.exists():
        write(path, invent())
    return path.read_text().strip()
