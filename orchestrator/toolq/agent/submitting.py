"""One reply of a turn on its way to Redis."""

from collections.abc import Mapping
from typing import Any

from toolq import providers
from toolq.agent.repeats import fingerprint
from toolq.client.submitting import StreamedSubmission
from toolq.contract.calls import Status
from toolq.contract.catalog import Catalog
from toolq.contract.replies import Reply
from toolq.planning.graph import Step
from toolq.store.requests import Answer, Flow
from toolq.store.runs import RunRef


class RoundSubmission(StreamedSubmission):
    """Lets the loop see the reply first: a plain answer makes no run, a dropped one is retried."""

    _held: Mapping[str, str] = {}

    @property
    def run_id(self) -> str:
        return self._run_id

    @property
    def is_whole(self) -> bool:
        return self._stream.complete

    def end_stream(self, *, cut_off: bool) -> Reply:
        return self._stream.finish(broke_off=cut_off)

    def read_whole(self, response: object) -> Reply:
        self._stream.complete = True
        return providers.read_reply(response, self._planner.catalog.schemas, self._settings.limits)

    def submit(self, reply: Reply, held: Mapping[str, str]) -> Flow[RunRef]:
        """`held` says, by fingerprint, why a write must not run again."""
        self._held = held
        return self._complete(lambda _: reply, is_whole=self.is_whole)

    def _send(self, asked: dict[str, Any], catalog: Catalog, steps: list[Step]) -> Flow[Answer]:
        for step in steps if self._held else ():
            is_write = step.spec and step.spec.effect == "write" and not step.refusal
            if is_write and (why := self._held.get(fingerprint(step.call))):
                step.refusal = Status.SKIPPED, why
        return super()._send(asked, catalog, steps)
