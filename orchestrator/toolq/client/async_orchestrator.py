"""The client that an asyncio backend holds."""

import asyncio
import os
from collections.abc import AsyncIterable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Self, Unpack

from toolq.client.base import OrchestratorFlows
from toolq.client.runs import AsyncRun
from toolq.client.submitting import SubmitOptions
from toolq.contract.caller import Caller
from toolq.contract.catalog import Catalog
from toolq.contract.errors import ToolqError
from toolq.contract.events import Event
from toolq.contract.replies import Format
from toolq.settings import Settings
from toolq.store import audit, conversations, fleet
from toolq.store.async_link import AsyncLink
from toolq.store.runs import RunRef
from toolq.store.wire import Wire


class AsyncOrchestrator(OrchestratorFlows):
    """`Orchestrator`, awaited. On each event loop, all its runs share two connections."""

    def __init__(self, redis_url: str | None = None, *, settings: Settings | None = None) -> None:
        super().__init__(redis_url, settings)
        self._wire = Wire(self.settings)
        self._links: dict[tuple[int, asyncio.AbstractEventLoop], AsyncLink] = {}

    async def tools(
        self,
        *,
        caller: Caller | None = None,
        format: Format = "openai",
        groups: Collection[str] | None = None,
        strict: bool = False,
    ) -> Any:
        return await self._link().run(self._tools(caller, format, groups, strict))

    async def catalog(self) -> Catalog:
        return await self._link().run(self._catalogs.read())

    async def submit(self, reply: object, **options: Unpack[SubmitOptions]) -> AsyncRun:
        return self._run(await self._link().run(self._submission(options).of_reply(reply)))

    async def submit_plan(
        self, steps: Sequence[Mapping[str, Any]], **options: Unpack[SubmitOptions]
    ) -> AsyncRun:
        return self._run(await self._link().run(self._submission(options).of_plan(steps)))

    async def submit_stream(
        self, chunks: AsyncIterable[object] | Iterable[object], **options: Unpack[SubmitOptions]
    ) -> AsyncRun:
        submission, link = self._streamed(options), self._link()
        await link.run(submission.open())
        try:
            if isinstance(chunks, AsyncIterable):
                async for chunk in chunks:
                    await link.run(submission.feed(chunk))
            else:
                for chunk in chunks:
                    await link.run(submission.feed(chunk))
        except BaseException:
            with suppress(ToolqError):
                await link.run(submission.abandon())
            raise
        return self._run(await link.run(submission.finish()))

    async def get_run(self, run_id: str, *, caller: Caller | None = None) -> AsyncRun:
        return self._run(await self._link().run(self._find(run_id, caller)))

    async def runs(
        self,
        *,
        caller: Caller | None = None,
        conversation_id: str | None = None,
        status: str | None = None,
        limit: int = 100,
    ) -> list[AsyncRun]:
        found = await self._link().run(self._search(caller, conversation_id, status, limit))
        return [self._run(ref) for ref in found]

    async def settled(self, *, after: str | None = None, limit: int = 100) -> list[AsyncRun]:
        return [self._run(ref) for ref in await self._link().run(self._settled(after, limit))]

    async def trace(self, trace_id: str) -> list[Event]:
        return await self._link().run(audit.of_trace(trace_id))

    async def preferences(
        self,
        conversation_id: str,
        changes: Mapping[str, Any] | None = None,
        *,
        caller: Caller | None = None,
    ) -> dict[str, Any]:
        flow = conversations.preferences(self.settings, conversation_id, caller, changes or {})
        return await self._link().run(flow)

    async def stats(self, *, hours: int = 24) -> fleet.Stats:
        return await self._link().run(fleet.stats(hours))

    async def close(self) -> None:
        """Closes the current loop's connections."""
        if link := self._links.pop((os.getpid(), asyncio.get_running_loop()), None):
            await link.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        await self.close()

    def _link(self) -> AsyncLink:
        here = (os.getpid(), asyncio.get_running_loop())
        if here not in self._links:
            for place in list(self._links):
                if place[1].is_closed():
                    self._links.pop(place, None)
            self._links[here] = AsyncLink(self._wire)
        return self._links[here]

    def _run(self, ref: RunRef) -> AsyncRun:
        return AsyncRun(ref, self.settings.limits, self._link)
