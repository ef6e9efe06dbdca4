"""Starting a private Redis and a worker for each toolbox."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from toolq.client.orchestrator import Orchestrator
from toolq.contract.errors import StartupError, UsageError
from toolq.embedded.redis_server import DURABLE, find_redis_server
from toolq.settings import Settings

_START_WITHIN_S = 120


def worker_command(target: str, *options: str) -> list[str]:
    # -P, so that the user's own modules cannot stand in for those that the worker imports first.
    return [sys.executable, "-P", "-m", "toolq_worker", target, *options]


class Stack:
    """Redis listens on a socket in a folder that only this user can enter, and on no port."""

    def __init__(self, **settings: Any) -> None:
        Settings(**settings)
        server = find_redis_server()
        self._folder = Path(tempfile.mkdtemp(prefix="toolq-"))
        self._socket = str(self._folder / "redis.sock")
        self.url = f"unix://{self._socket}"
        stated = {"grace_s": 0, **settings, "redis_url": self.url}
        environment = os.environ | {f"TOOLQ_{name.upper()}": str(v) for name, v in stated.items()}
        environment["PYTHONPATH"] = os.pathsep.join(filter(None, sys.path))
        self._keeper = subprocess.Popen(
            [sys.executable, "-P", "-m", "toolq.embedded.keeper", self._folder, str(os.getpid())],
            stdin=subprocess.PIPE,
            stdout=2,
            env=environment,
            start_new_session=True,
        )
        self.spawn(
            [
                server,
                *("--port", "0", "--unixsocket", self._socket, "--unixsocketperm", "700"),
                *("--dir", str(self._folder), "--logfile", "redis.log", "--save", "", *DURABLE),
            ]
        )

    def spawn(self, command: Sequence[str]) -> None:
        """Runs a command, with TOOLQ_REDIS_URL set, until the stack stops."""
        assert self._keeper.stdin
        self._keeper.stdin.write(json.dumps(command).encode() + b"\n")
        self._keeper.stdin.flush()

    def start_workers(self, targets: Sequence[str]) -> None:
        """Returns when Redis and every worker are ready."""
        self._wait_for(self._redis_listens, "Redis")
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as reports:
            reports.bind(address := str(self._folder / "reports.sock"))
            reports.settimeout(0.1)
            for target in targets:
                self.spawn(worker_command(target, "--report-to", address))

            def reported() -> bool:
                with suppress(TimeoutError):
                    if (report := reports.recv(65536).decode(errors="replace")) != "ready":
                        raise StartupError(report)
                    return True
                return False

            for _ in targets:
                self._wait_for(reported, "A worker")

    def wait(self) -> None:
        """Returns when any of the stack's processes has ended."""
        self._keeper.wait()

    def stop(self) -> None:
        self._keeper.terminate()
        self._keeper.communicate()

    def _redis_listens(self) -> bool:
        with socket.socket(socket.AF_UNIX) as probe:
            if probe.connect_ex(self._socket) == 0:
                return True
        time.sleep(0.01)
        return False

    def _wait_for(self, is_ready: Callable[[], bool], what: str) -> None:
        deadline = time.monotonic() + _START_WITHIN_S
        while not is_ready():
            if self._keeper.poll() is not None or time.monotonic() > deadline:
                raise StartupError(f"{what} did not start. Its own words, if any, are above.")


@contextmanager
def running_stack(targets: Sequence[str], **settings: Any) -> Iterator[Stack]:
    if not targets or not all(isinstance(target, str) for target in targets):
        raise UsageError(
            'Name each toolbox as "module:attribute", such as "shop:tools": '
            "its worker is another process, and imports it for itself."
        )
    stack = Stack(**settings)
    try:
        stack.start_workers(targets)
        yield stack
    finally:
        stack.stop()


@contextmanager
def local(*targets: str, **settings: Any) -> Iterator[Orchestrator]:
    """Runs a private Redis and a real worker for each of `targets`, such as "shop:tools".

    Keywords are settings, for the workers and the orchestrator alike. Workers log warnings and
    errors to stderr. Nothing is left afterwards, even if this process is killed.
    """
    settings.setdefault("log_level", os.environ.get("TOOLQ_LOG_LEVEL") or "warning")
    with (
        running_stack(targets, **settings) as stack,
        Orchestrator(stack.url, settings=Settings(**settings)) as orchestrator,
    ):
        yield orchestrator
