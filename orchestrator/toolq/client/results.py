"""A run as it stood when it was read, and the messages that say so to the model."""

from typing import Any

from pydantic import BaseModel, ConfigDict, PrivateAttr

from toolq import providers
from toolq.contract.calls import CallResult
from toolq.contract.limits import Limits
from toolq.contract.replies import Format, Message, Reply


class Told:
    """Which calls the model was last told are open, by messages built through one `Run`."""

    __slots__ = ("open_ids",)

    def __init__(self) -> None:
        self.open_ids: frozenset[str] | None = None


class RunResult(BaseModel):
    """Each kind of message is in the reply's own format, unless `format` names another."""

    model_config = ConfigDict(frozen=True, defer_build=True)

    run_id: str
    trace_id: str
    done: bool
    """Whether every call is settled."""
    calls: list[CallResult]
    text: str
    """The reply's prose."""

    # One private attribute, since pydantic sets each up for every instance.
    _source: tuple[Reply, Limits, frozenset[str], Told] = PrivateAttr()

    def messages(self, format: Format | None = None) -> list[Any]:
        """The model's turn and then a result for each of its calls, open ones included."""
        reply = self._source[0]
        return providers.turn_messages(reply, format or reply.format) + self.tool_messages(format)

    def tool_messages(self, format: Format | None = None) -> list[Any]:
        """The results alone, for a history that already holds the model's turn."""
        reply, limits, _, told = self._source
        told.open_ids = frozenset(call.id for call in self.calls if not call.status.settled)
        return providers.result_messages(reply, self.calls, format or reply.format, limits)

    def followup_messages(
        self, format: Format | None = None, *, call_ids: "list[str] | None" = None
    ) -> list[Any]:
        """The results of calls that earlier messages answered as open, and that have settled.

        They are valid at any later point of the history. A `Run` knows what its own messages
        have said. One from `get_run` counts every call that a `wait` ever returned open, unless
        `call_ids` names those that the model still waits for.
        """
        reply, limits, owed, told = self._source
        owed = owed if call_ids is None else frozenset(call_ids)
        due = [call for call in self.calls if call.id in owed and call.status.settled]
        still_open = owed if told.open_ids is None else told.open_ids
        told.open_ids = still_open - {call.id for call in due}
        messages: list[Message] = providers.followup_messages(due, format or reply.format, limits)
        return messages
