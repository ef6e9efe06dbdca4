"""Finding listed words in text, in scripts that put spaces between words and those that don't."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import NamedTuple

# Thai, kana, Han and Hangul, where a word may start at any character.
UNSPACED = r"\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_LETTER = rf"[^\W{UNSPACED}]"
# "1,000.50", "9:30" and ".5" are one token each, so that no part of one passes for a number.
_NUMBER = r"(?:\d+|[.．]\d+)(?:[.,:．：]\d+|，\d{3}(?!\d))*"
_TOKEN = re.compile(rf"{_NUMBER}{_LETTER}*|{_LETTER}+|\S")
_INVISIBLE = re.compile(r"[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")

# Not all of NFKC, which would turn "10²" into "102".
PLAIN_FORMS = {
    chr(code): unicodedata.normalize("NFKC", chr(code))
    for code in (0x00A0, 0x3000, *range(0xFF01, 0xFF5F), 0xFFE0, 0xFFE1, 0xFFE5, 0xFFE6)
} | {"‘": "'", "’": "'", "“": '"', "”": '"'}
_ALL_PLAIN = str.maketrans(PLAIN_FORMS)
_PLAIN_LETTERS = {ord(wide): plain for wide, plain in PLAIN_FORMS.items() if wide.isalnum()}


class Span(NamedTuple):
    """The tokens from `start` up to `end`."""

    start: int
    end: int

    def contains(self, other: "Span") -> bool:
        return self.start <= other.start and other.end <= self.end

    def overlaps(self, other: "Span") -> bool:
        return self.start < other.end and other.start < self.end


class Text:
    """A message as tokens: words, numbers, marks, and single characters of unspaced scripts."""

    def __init__(self, text: str) -> None:
        visible = unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).strip()
        # Both forms have the same length, so they share offsets.
        self.punctuated = visible.translate(_PLAIN_LETTERS)
        self.plain = visible.translate(_ALL_PLAIN)
        self.offsets = [token.span() for token in _TOKEN.finditer(self.punctuated)]
        self.tokens = tuple(self.plain[start:end].casefold() for start, end in self.offsets)

    def quote(self, span: Span) -> str:
        return self.punctuated[self.offsets[span.start][0] : self.offsets[span.end - 1][1]]


class Phrases:
    """Words and phrases to look for. A search costs the same however many there are."""

    def __init__(self, phrases: Iterable[str]) -> None:
        self._listed: dict[tuple[str, ...], list[str]] = {}
        self._lengths: dict[str, set[int]] = {}
        for phrase in dict.fromkeys(phrases):
            if tokens := Text(phrase).tokens:
                self._listed.setdefault(tokens, []).append(phrase)
                self._lengths.setdefault(tokens[0], set()).add(len(tokens))

    def find(self, text: Text) -> Iterator[tuple[Span, str]]:
        """Every occurrence, overlapping ones too, with the phrase as it was listed."""
        for start, token in enumerate(text.tokens):
            for length in sorted(self._lengths.get(token, ())):
                if (end := start + length) <= len(text.tokens):
                    for phrase in self._listed.get(text.tokens[start:end], ()):
                        yield Span(start, end), phrase

    def spans(self, text: Text) -> list[Span]:
        return [span for span, _ in self.find(text)]
