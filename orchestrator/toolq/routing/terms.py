"""Text as BM25 sees it."""

import re
import unicodedata
from itertools import pairwise

import Stemmer  # type: ignore[import-not-found]
from bm25s.stopwords import STOPWORDS_EN_PLUS

from toolq.routing.phrases import UNSPACED

# The exceptions are often all that tells two tools apart: `volume_up`, `volume_down`.
_STOPWORDS = frozenset(STOPWORDS_EN_PLUS) - {"up", "down", "off", "out"}
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_WORD = re.compile(rf"[^\W_{UNSPACED}]{{2,}}")
_UNSPACED_RUN = re.compile(rf"[{UNSPACED}]+")


def spell_out(name: str) -> str:
    """`getWeather`, `get_weather` and `get.weather` as two words."""
    return re.sub(r"[\W_]+", " ", _CAMEL_HUMP.sub(" ", name)).strip()


def terms(text: str) -> list[str]:
    """English stems, and Chinese characters singly and in pairs."""
    text = unicodedata.normalize("NFKC", text).casefold()
    words = [word for word in _WORD.findall(text) if word not in _STOPWORDS]
    # A stemmer is not thread-safe, and without its cache it costs next to nothing to make.
    found: list[str] = Stemmer.Stemmer("english", 0).stemWords(words)
    for run in _UNSPACED_RUN.findall(text):
        found += run
        found += map("".join, pairwise(run))
    return found
