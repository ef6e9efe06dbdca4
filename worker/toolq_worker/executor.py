"""The worker's own event loop: it runs deliveries, keeps their leases, and never runs a tool."""

import asyncio
import faulthandler
import math
import threading
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import structlog

from toolq.contract.errors import StartupError, ToolqError
from toolq.contract.toolbox import Toolbox
from toolq.contract.tools import Contract
from toolq.settings import Settings
from toolq.store import catalog, deliveries, fleet, runs
from toolq.store.async_link import AsyncLink
from toolq.store.doorbell import Doorbell
from toolq.store.keys import LANES
from toolq.store.wire import SWEEP_EVERY_S, Wire
from toolq_worker import terms
from toolq_worker.delivery import Delivery
from toolq_worker.observer import Observer
from toolq_worker.runners.base import Runner, RunnerDied
from toolq_worker.runners.fork_server import ForkServer
from toolq_worker.runners.loop import BLOCKED_S, LoopRunner, ToolLoop
from toolq_worker.runners.processes import Processes
from toolq_worker.slots import Slots

log = structlog.get_logger()

_RENEWALS_A_LEASE = 4
_WATCH_EVERY_S = 0.25
_LAST_WORDS_S = 3
_SILENCE_S = 3
_REASON_OF_ORDER = {"cancel": "cancelled", "lost": "lost", "timeout": "lost"}


def _log_event(event: dict[str, Any]) -> None:
    fields = dict(event)
    log.info(fields.pop("kind"), **fields)


class Executor:
    """`start`, `answer`, `revoke` and `shut_down` are for other threads; the rest is the loop's."""

    def __init__(self, toolbox: Toolbox, settings: Settings, name: str, server: ForkServer) -> None:
        self.toolbox, self.settings, self.name, self.lease_s = (
            toolbox,
            settings,
            name,
            settings.lease_s,
        )
        self.wire = Wire(settings, _log_event if settings.log_level in ("debug", "info") else None)
        self.link = AsyncLink(self.wire)
        self.slots = Slots(loop=settings.concurrency, process=settings.processes)
        self.observer = Observer()
        self.merged_terms = {
            name: terms.plain_terms(contract)
            for name, contract in toolbox.contracts.items()
            if not terms.has_gate(contract)
        }
        self.exit_code = 0
        self.stopped = threading.Event()
        self.on_stopped: Callable[[], None] = lambda: None
        self._release = toolbox.release
        self._server = server
        self._tool_loop = ToolLoop(toolbox, settings.limits, server)
        self._processes = Processes(server)
        self._deliveries: dict[str, Delivery] = {}
        self._tasks: set[asyncio.Task[Any]] = set()
        self._draining = False
        self._swept_at, self._watched_at = -math.inf, math.inf
        self._loop = asyncio.new_event_loop()

    @property
    def is_alive(self) -> bool:
        return time.monotonic() - self._watched_at < self.settings.stuck_loop_s

    @property
    def hears_redis(self) -> bool:
        return time.monotonic() - self._swept_at < _SILENCE_S

    @property
    def is_ready(self) -> bool:
        return self.hears_redis and not self._draining

    def start(self) -> None:
        """Returns once the tools can run and are in the catalog."""
        threading.Thread(target=self._loop.run_forever, name="executor", daemon=True).start()
        asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()

    def answer(self, doorbell: Doorbell) -> None:
        self.slots.take(doorbell.lane)
        self._loop.call_soon_threadsafe(self._answer, doorbell)

    def revoke(self, run_id: str, index: int) -> None:
        self._loop.call_soon_threadsafe(
            self.spawn, self.link.run(runs.cancel(run_id, "celery revoke", index))
        )

    def shut_down(self, exit_code: int = 0) -> None:
        """Takes nothing new, and finishes what it holds. Called again, it stops those too."""
        self._loop.call_soon_threadsafe(self._shut_down, exit_code)

    def spawn(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        task = self._loop.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    async def acquire_runner(self, contract: Contract, lane: str) -> Runner:
        if lane == "loop" and contract.spec.isolation == "loop":
            return LoopRunner(self._tool_loop)
        return await self._processes.acquire()

    def free_slot(self, lane: str) -> None:
        if self.slots.free(lane):
            self._pop_afresh()

    async def confirm_lease(self, delivery: Delivery) -> None:
        """Returns when the lease is known to hold. If it is lost, the delivery is stopped."""
        while delivery.lease_until - time.monotonic() < self.lease_s / _RENEWALS_A_LEASE:
            await self._renew([delivery])

    async def _start(self) -> None:
        await self._refuse_unfit_redis()
        lanes = {contract.spec.isolation for contract in self.toolbox.contracts.values()}
        if "loop" in lanes:
            await self._tool_loop.start()
        if "process" in lanes:
            try:
                (await self._processes.acquire()).release()
            except RunnerDied as error:
                raise StartupError(f"A tool's process could not start: {error}.") from None
        self._loop.add_reader(self._server.line, self._on_fork_server_death)
        self.spawn(self.link.listen("orders", self.name, on_message=self._obey))
        # In this order, or an older worker could find the new contracts unserved, and undo them.
        await self._announce(self.lease_s)
        await self.link.run(catalog.publish(self.toolbox))
        for chore in (self._keep_leases, self._sweep, self._watch_tool_loop):
            self.spawn(self._repeat(chore))

    async def _refuse_unfit_redis(self) -> None:
        info = await self.link.run(fleet.server_info())
        if int(info.get("redis_version", "7").partition(".")[0]) < 7:
            raise StartupError(
                f"toolq needs Redis 7 or later, and this is {info['redis_version']}."
            )
        if (policy := info.get("maxmemory_policy", "noeviction")) != "noeviction":
            raise StartupError(
                f"Redis at {self.wire.address.shown} has maxmemory-policy {policy}, so it could "
                "drop live calls. Set maxmemory-policy to noeviction."
            )

    def _answer(self, doorbell: Doorbell) -> None:
        if self.slots.is_shut(doorbell.lane):
            self.slots.free(doorbell.lane)
            self.spawn(self.link.run(deliveries.give_back(doorbell.ref)))
            return
        delivery = Delivery(self, doorbell)
        self._deliveries[delivery.token] = delivery
        self.spawn(self._deliver(delivery))

    async def _deliver(self, delivery: Delivery) -> None:
        try:
            await delivery.run()
        finally:
            del self._deliveries[delivery.token]

    def _reap(self, task: asyncio.Task[Any]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            log.error("internal_error", exc_info=error)

    def _obey(self, order: str) -> None:
        verb, _, token = order.partition(" ")
        if delivery := self._deliveries.get(token):
            delivery.stop(_REASON_OF_ORDER[verb])

    def _pop_afresh(self) -> None:
        self.spawn(self.link.run(deliveries.nudge(self.name)))

    async def _repeat(self, chore: Callable[[], Coroutine[Any, Any, float]]) -> None:
        """`chore` returns how long to pause before it is done again."""
        while True:
            try:
                await asyncio.sleep(await chore())
            except ToolqError as error:
                log.warning("redis_trouble", error=str(error))
                await asyncio.sleep(SWEEP_EVERY_S)

    async def _keep_leases(self) -> float:
        if held := [delivery for delivery in self._deliveries.values() if delivery.lease_until]:
            await self._renew(held)
        if not self._draining and not await self._announce(self.lease_s):
            # The workers of a newer release are gone, or Redis has lost its data.
            await self.link.run(catalog.publish(self.toolbox))
        return self.lease_s / _RENEWALS_A_LEASE

    async def _renew(self, held: list[Delivery]) -> None:
        sent_at = time.monotonic()
        orders = await self.link.run(deliveries.renew({d.token: d.ref for d in held}, self.lease_s))
        lost = {order.partition(" ")[2] for order in orders}
        for delivery in held:
            if delivery.token not in lost:
                delivery.lease_until = sent_at + self.lease_s
        for order in orders:
            self._obey(order)

    async def _announce(self, for_s: float) -> bool:
        return await self.link.run(
            deliveries.announce(self.toolbox, self._release, self.name, for_s)
        )

    async def _sweep(self) -> float:
        next_due_s, dropped = await self.link.run(deliveries.sweep())
        self._swept_at = time.monotonic()
        if dropped:
            log.warning("history_dropped", runs=dropped, cause="Redis is near its maxmemory")
        return min(next_due_s + 0.002, SWEEP_EVERY_S)

    async def _watch_tool_loop(self) -> float:
        self._watched_at = time.monotonic()
        # For C code that holds the interpreter lock, and so stops this loop too.
        faulthandler.dump_traceback_later(self.settings.stuck_loop_s + 1, exit=True)
        blocked_s, tool = self._tool_loop.blocked_s, self._tool_loop.current_tool
        if self._draining:
            return _WATCH_EVERY_S
        blocked = blocked_s > BLOCKED_S
        if self.slots.shut(*["loop"] * blocked):
            self._pop_afresh()
            if blocked:
                log.warning("event_loop_blocked", tool=tool)
        if blocked_s > self.settings.stuck_loop_s:
            log.critical("event_loop_stuck", tool=tool, seconds=round(blocked_s, 1))
            for delivery in self._deliveries.values():
                if delivery.doorbell.lane == "loop":
                    delivery.stop("shutdown")
            self._shut_down(1)
        return _WATCH_EVERY_S

    def _on_fork_server_death(self) -> None:
        self._loop.remove_reader(self._server.line)
        log.critical("fork_server_died")
        self._shut_down(1)

    def _shut_down(self, exit_code: int) -> None:
        self.exit_code = self.exit_code or exit_code
        if self._draining:
            self._stop_all()
            return
        self._draining = True
        self.slots.shut(*LANES)
        self._pop_afresh()
        self.spawn(self._announce(0))
        self.spawn(self._drain())

    async def _drain(self) -> None:
        longest_ms = max(contract.spec.timeout_ms for contract in self.toolbox.contracts.values())
        grace_s = self.settings.grace_s
        log.info("draining", calls=len(self._deliveries))
        try:
            await self._until_idle(longest_ms / 1000 + 0.1 if grace_s is None else grace_s)
            self._stop_all()
            await self._until_idle(_LAST_WORDS_S)
            # Behind every command still on its way.
            with suppress(ToolqError, TimeoutError):
                await asyncio.wait_for(self._announce(0), 1)
            await asyncio.gather(self._tool_loop.close(), self._processes.close())
        finally:
            self.stopped.set()
            self.on_stopped()

    def _stop_all(self) -> None:
        for delivery in self._deliveries.values():
            delivery.stop("shutdown")

    async def _until_idle(self, timeout_s: float) -> None:
        deadline = time.monotonic() + timeout_s
        while time.monotonic() < deadline and (
            self._deliveries or self.slots.popping or any(self.slots.used.values())
        ):
            await asyncio.sleep(0.01)
