"""Parts of a reply while they are being streamed."""

import json
import re
from typing import Any

from toolq.providers.data import Object

_STRUCTURE = re.compile(r'\\.?|["{}\[\]]', re.DOTALL)


class Draft:
    """A call whose arguments arrive in pieces, each of which is scanned once."""

    def __init__(self, id: Any = None, name: Any = None, arguments: Any = "") -> None:
        self.id = id
        self.name = name
        self.closed = False
        """The JSON has closed, so the call is probably whole."""
        self.done = False
        """The provider will add nothing."""
        self.blank = True
        self._pieces: list[str] = []
        self._given = arguments
        self._depth = 0
        self._in_string = False
        self._escaping = False

    @property
    def arguments(self) -> Any:
        """The text so far, or what the provider gave in one go."""
        return self._given if self.blank else "".join(self._pieces)

    def add(self, piece: str) -> None:
        if not piece:
            return
        self._pieces.append(piece)
        self.blank = self.blank and piece.isspace()
        if not self.closed:
            self.closed = self._closes(piece)

    def finish(self, arguments: Any = None) -> None:
        """End the call. `arguments` stand in for the pieces, if there were none."""
        self.done = True
        if arguments is not None:
            self._given = arguments

    def _closes(self, piece: str) -> bool:
        start, self._escaping = int(self._escaping), False
        for match in _STRUCTURE.finditer(piece, start):
            mark = match[0]
            if mark[0] == "\\":
                self._escaping = len(mark) == 1
                continue
            if mark == '"':
                self._in_string = not self._in_string
            elif not self._in_string:
                self._depth += 1 if mark in "{[" else -1
            if self._depth <= 0 and not self._in_string:
                return True
        return False

    def decoded(self) -> Object | None:
        """The arguments of a call that the provider runs itself; None unless they came whole."""
        if not self.done:
            return None
        try:
            value = self._given if self.blank else json.loads(self.arguments)
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, dict) else None


class Fields:
    """An object that arrives as deltas: its running texts and lists grow, the rest is replaced."""

    _RUNNING = frozenset(
        {"content", "text", "refusal", "reasoning", "reasoning_content", "thinking", "signature"}
    )

    def __init__(self) -> None:
        self._values: Object = {}
        self._texts: dict[str, list[str]] = {}
        self._lists: dict[str, list[Any]] = {}

    def add(self, delta: Object) -> None:
        for key, value in delta.items():
            if isinstance(value, str) and key in self._RUNNING:
                self._texts.setdefault(key, []).append(value)
            elif isinstance(value, list):
                self._lists.setdefault(key, []).extend(value)
            elif value is not None:
                self._values[key] = value

    def joined(self) -> Object:
        texts = {key: "".join(pieces) for key, pieces in self._texts.items()}
        return self._values | self._lists | texts
