"""HTML as the model reads it."""

import re
from html import unescape
from itertools import islice

_TAG = re.compile(r"<[^<>]*>")
# Converting is slow, so it stops at about as much markup as could be shown.
_SHOWN_CHARS_PER_TAG = 4


def to_markdown(html: str, max_chars: int) -> tuple[str, bool]:
    """Markdown for sanitised HTML, and whether it covers all of it."""
    from markdownify import markdownify

    past_the_last = next(islice(_TAG.finditer(html), max_chars // _SHOWN_CHARS_PER_TAG, None), None)
    part = html[: past_the_last.start()] if past_the_last else html
    try:
        # Unescaped, so that order_id and 2*3 reach the model as the tool wrote them.
        text = markdownify(
            part, heading_style="atx", escape_underscores=False, escape_asterisks=False
        )
    except RecursionError:
        text = " ".join(unescape(_TAG.sub(" ", part)).split())
    return text.strip(), past_the_last is None
