"""The process that forks runners, and outlives the worker just long enough to kill them.

It is forked before the worker starts any thread, so it has the tools imported and no lock held.
"""

import ctypes
import gc
import os
import select
import signal
import socket
import struct
import sys
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

import structlog

from toolq.embedded.keeper import die_with_parent

log = structlog.get_logger()

_REQUEST = struct.Struct("!ci")
_SPAWN, _WATCH, _FORGET = b"s", b"w", b"f"
_PR_SET_CHILD_SUBREAPER = 36


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)


class ForkServer:
    def __init__(self, serve: Callable[[socket.socket], None]) -> None:
        self.line, theirs = socket.socketpair()
        sys.stdout.flush()
        # Keeps the collector from writing to, and so copying, the pages that runners share.
        gc.freeze()
        if os.fork() == 0:
            self.line.close()
            _exit_after(_Server(theirs, serve).run)
        theirs.close()
        # A fork that an async tool makes would hold the line open, and hide the worker's death.
        os.register_at_fork(after_in_child=self.line.close)

    def spawn(self) -> socket.socket:
        """Returns a socket to a new runner."""
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(self.line, [_REQUEST.pack(_SPAWN, 0)], [theirs.fileno()])
        return ours

    def watch(self, leader: int) -> None:
        """Has a process group that an async tool started killed if the worker dies."""
        self.line.sendall(_REQUEST.pack(_WATCH, leader))

    def forget(self, leader: int) -> None:
        self.line.sendall(_REQUEST.pack(_FORGET, leader))


class _Server:
    def __init__(self, line: socket.socket, serve: Callable[[socket.socket], None]) -> None:
        self._line, self._serve = line, serve
        self._runners: set[int] = set()
        self._watched: set[int] = set()

    def run(self) -> None:
        # Out of reach of whatever is sent to the worker's process group.
        os.setsid()
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
        if sys.platform == "linux":
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1)
        self._deaths, self._alarm = socket.socketpair()
        self._alarm.setblocking(False)
        signal.set_wakeup_fd(self._alarm.fileno(), warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        try:
            while self._step():
                pass
        finally:
            for leader in self._runners | self._watched:
                kill_group(leader)
            for runner in self._runners:
                os.waitpid(runner, 0)
            self._runners.clear()
            self._kill_strays()

    def _step(self) -> bool:
        ready = select.select([self._line, self._deaths], [], [])[0]
        if self._deaths in ready:
            self._deaths.recv(4096)
            self._reap()
        if self._line in ready:
            request, fds, _, _ = socket.recv_fds(self._line, _REQUEST.size, 1)
            if not request:
                return False
            kind, leader = _REQUEST.unpack(request)
            if kind == _SPAWN:
                with socket.socket(fileno=fds[0]) as runner_line:
                    self._fork(runner_line)
            else:
                (self._watched.add if kind == _WATCH else self._watched.discard)(leader)
        return True

    def _fork(self, runner_line: socket.socket) -> None:
        try:
            pid = os.fork()
        except OSError as error:
            log.error("fork_failed", error=str(error))
            return
        if pid:
            self._runners.add(pid)
            return

        def become_runner() -> None:
            os.setsid()
            die_with_parent()
            signal.set_wakeup_fd(-1)
            for number in (signal.SIGCHLD, signal.SIGTERM):
                signal.signal(number, signal.SIG_DFL)
            for inherited in (self._line, self._deaths, self._alarm):
                inherited.close()
            runner_line.set_inheritable(False)
            self._serve(runner_line)

        _exit_after(become_runner)

    def _reap(self) -> None:
        lost_runner = False
        with suppress(ChildProcessError):
            while (death := os.waitpid(-1, os.WNOHANG))[0]:
                pid, code = death[0], os.waitstatus_to_exitcode(death[1])
                if pid in self._runners:
                    self._runners.remove(pid)
                    kill_group(pid)
                    lost_runner = True
                    if code not in (0, -signal.SIGALRM, -signal.SIGKILL):
                        log.warning("runner_crashed", pid=pid, exit_code=code)
        if lost_runner:
            self._kill_strays()

    def _kill_strays(self) -> None:
        """Kills the orphans that left their runner's process group. Linux hands them to us."""
        import psutil

        for orphan in psutil.Process().children():
            with suppress(psutil.Error, ProcessLookupError):
                if orphan.pid not in self._runners and os.getsid(orphan.pid) not in self._runners:
                    for process in (*orphan.children(recursive=True), orphan):
                        with suppress(psutil.Error):
                            process.kill()


def _exit_after(work: Callable[[], None]) -> NoReturn:
    """A forked process must never return into its parent's stack."""
    try:
        work()
        sys.stdout.flush()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
