"""Noticing a model that makes the same call again."""

from collections import Counter
from collections.abc import Iterable
from typing import TypeAlias

from toolq.contract.calls import CallResult, Status
from toolq.contract.encoding import digest
from toolq.contract.replies import ParsedCall
from toolq.planning.references import referenced_steps

Made: TypeAlias = tuple[ParsedCall, CallResult]
"""A call as the model wrote it, and as it stands."""

_MOST_FAILURES = 3
_WARNING = "This same call has failed before. Do not send it again: change it, or tell the user."
_STILL_OPEN = "Not run: the same call is still open, and its result will follow. Tell the user."
_REJECTED = "Not run: the same call was just refused approval. Tell the user."
_IN_DOUBT = "Not run: the same call may already have taken effect. Check, or ask the user."


def fingerprint(call: ParsedCall | CallResult) -> str:
    return digest(call.name, call.arguments)


class Repeats:
    """Lasts for one turn: once the user has spoken again, the same call may be wanted."""

    def __init__(self) -> None:
        self._failures: Counter[str] = Counter()
        self._held: dict[str, str] = {}

    @property
    def is_stuck(self) -> bool:
        return max(self._failures.values(), default=0) >= _MOST_FAILURES

    def note(self, made: list[Made]) -> None:
        """Takes one round's calls."""
        self._held |= _holds((m for m in made if m[1].status is Status.REJECTED), _REJECTED)
        self._held |= _holds((m for m in made if m[1].outcome_unknown), _IN_DOUBT)
        self._failures.update({fingerprint(call) for _, call in made if _failed_by_itself(call)})
        for _, call in made:
            if call.status.has_value:
                del self._failures[fingerprint(call)]

    def with_warning(self, call: CallResult) -> CallResult:
        if _failed_by_itself(call) and self._failures[fingerprint(call)] > 1:
            return call.model_copy(update={"error": f"{call.error} {_WARNING}"})
        return call

    def held(self, still_open: Iterable[Made]) -> dict[str, str]:
        """Why each of these calls, by its fingerprint, must not be made again as a write."""
        return self._held | _holds(still_open, _STILL_OPEN)


def _failed_by_itself(call: CallResult) -> bool:
    for_want_of_input = call.status is Status.SKIPPED and referenced_steps(call.arguments)
    return call.status.settled and not call.status.has_value and not for_want_of_input


def _holds(made: Iterable[Made], why: str) -> dict[str, str]:
    # A reference means something else in each reply, so it makes no two calls the same.
    return {
        fingerprint(form): why
        for forms in made
        for form in forms
        if not referenced_steps(form.arguments)
    }
