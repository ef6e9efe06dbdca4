"""Runs a stack's processes for as long as the process that started it lives.

It is a process of its own, so that it can clean up after a parent that was killed. It reads one
JSON order a line, and stops everything when its input ends or any of the processes does.
"""

import ctypes
import json
import os
import select
import shutil
import signal
import subprocess
import sys

from toolq.embedded.discovery import remove_stale_advert

_STOP_WITHIN_S = 5
_PR_SET_PDEATHSIG = 1


def die_with_parent() -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def keep(folder: str, parent: int) -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    children: list[subprocess.Popen[bytes]] = []
    orders = open(0, "rb", buffering=0)  # noqa: SIM115
    try:
        # A fork of the parent may hold our input open, so its end is not the only sign.
        while os.getppid() == parent and all(child.poll() is None for child in children):
            if select.select([orders], [], [], 0.2)[0]:
                if not (line := orders.readline()):
                    break
                children.append(_start(**json.loads(line)))
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        # Redis, the first, goes last: the others still have things to tell it.
        _stop(children[1:])
        _stop(children[:1])
        shutil.rmtree(folder, ignore_errors=True)
        remove_stale_advert()


def _start(command: list[str], env: dict[str, str], cwd: str | None) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        command, stdin=subprocess.DEVNULL, env=os.environ | env, cwd=cwd, preexec_fn=die_with_parent
    )


def _stop(children: list[subprocess.Popen[bytes]]) -> None:
    for child in children:
        child.terminate()
    for child in children:
        try:
            child.wait(_STOP_WITHIN_S)
        except subprocess.TimeoutExpired:
            child.kill()
            child.wait()


if __name__ == "__main__":
    keep(sys.argv[1], int(sys.argv[2]))
