"""Printing, such that a model's or a tool's text stays text."""

import re

from rich.console import Console
from rich.text import Text

out = Console(markup=False, emoji=False, highlight=False)
errors = Console(markup=False, emoji=False, highlight=False, stderr=True)

# Control characters, but for tab and newline; and those that reorder the text around them.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def plain(text: object, style: str = "") -> Text:
    """No rich markup, and terminal escapes spelt out."""
    return Text(_UNSAFE.sub(lambda match: ascii(match[0])[1:-1], str(text)), style)
