"""Quoted strings: where each kind ends, and what its escapes mean."""

import re
import sys
import unicodedata

from toolq.parsing import problems
from toolq.parsing.cursor import Cursor, Tokens
from toolq.parsing.problems import Flaw, Unreadable
from toolq.parsing.syntaxes import VERBATIM_QUOTES

_PLAIN = ('"', "'", '"""', "'''", "＂")
_DOUBLE, _SINGLE = ("“", "”"), ("‘", "’")
_CURLY = {"“": _DOUBLE, "”": _DOUBLE, "‘": _SINGLE, "’": _SINGLE, "「": ("「", "」")}
QUOTES = Tokens([*_PLAIN, *_CURLY, *VERBATIM_QUOTES])

_STOPS = {
    **{quote: Tokens([quote, "\\"]) for quote in _PLAIN},
    **{quote: Tokens([*pair, '"', "\\"]) for quote, pair in _CURLY.items()},
    **{quote: Tokens([quote]) for quote in VERBATIM_QUOTES},
}
_DELIMITER = re.compile(r"\s{0,64}+(?:[,:}\])，：]|\Z)")

_JSON_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{1,4}|.)", re.DOTALL)
_PYTHON_ESCAPE = re.compile(
    r"\\(u[0-9a-fA-F]{1,4}|U[0-9a-fA-F]{8}|x[0-9a-fA-F]{2}|[0-7]{1,3}|N\{[\w -]{1,99}\}|\r\n|.)",
    re.DOTALL,
)
_CONTROLS = {"b": "\b", "f": "\f", "n": "\n", "r": "\r", "t": "\t"}
_SHARED = _CONTROLS | {char: char for char in "\\\"'"}
_JSON_MEANINGS = _SHARED | {"/": "/"}
_PYTHON_MEANINGS = _SHARED | {"a": "\a", "v": "\v", "\n": "", "\r\n": ""}


async def read_string(cursor: Cursor, quote: str, *, python: bool, raw: bool = False) -> str | Flaw:
    """Read from just after the opening `quote` to just after the closing one."""
    start = cursor.offset
    if quote in _CURLY:
        closer = await _pass_curly(cursor, quote)
    else:
        closer = await _pass_stop(cursor, _STOPS[quote])
    body = cursor.since(start)[: -len(closer)]
    if raw or quote in VERBATIM_QUOTES or "\\" not in body:
        return body
    try:
        return _unescape(body, python=python)
    except (KeyError, ValueError):
        return Flaw(problems.BAD_ESCAPE)


async def _pass_stop(cursor: Cursor, stops: Tokens) -> str:
    while stop := await cursor.until(stops):
        cursor.skip(stop)
        if stop != "\\":
            return stop
        cursor.skip(await cursor.peek())
    raise Unreadable(problems.CUT_OFF)


async def _pass_curly(cursor: Cursor, quote: str) -> str:
    """Models turn these either way round, so one closes only unpaired and before a delimiter."""
    opening, closing = _CURLY[quote]
    inner_pairs = 0
    holds_straight_quotes = False
    while True:
        stop = await _pass_stop(cursor, _STOPS[quote])
        if stop == closing and inner_pairs:
            inner_pairs -= 1
        elif stop == '"' and (holds_straight_quotes or inner_pairs):
            continue
        elif await cursor.look(_DELIMITER):
            return stop
        elif stop == opening:
            inner_pairs += 1
        elif stop == '"':
            holds_straight_quotes = True


def _unescape(body: str, *, python: bool) -> str:
    """An unknown escape keeps its backslash, as the `\\d` of a regular expression must."""
    meanings = _PYTHON_MEANINGS if python else _JSON_MEANINGS
    seen: set[str] = set()

    def meaning(match: re.Match[str]) -> str:
        escape = match[1]
        if escape not in meanings and (len(escape) > 1 or (python and escape in "01234567")):
            return _coded_character(escape)
        seen.add(escape)
        return meanings.get(escape, match[0])

    text = (_PYTHON_ESCAPE if python else _JSON_ESCAPE).sub(meaning, body)
    if not python and seen - meanings.keys() and seen & _CONTROLS.keys():
        raise ValueError("in C:\\new\\dir, nobody can tell whether a newline is meant")
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


def _coded_character(escape: str) -> str:
    if escape[0] == "N":
        return unicodedata.lookup(escape[2:-1])
    code = int(escape, 8) if escape[0].isdigit() else int(escape[1:], 16)
    if code > sys.maxunicode or (escape[0] == "u" and len(escape) < len("uFFFF")):
        raise ValueError("not a code point")
    return chr(code)
