"""HTML as the model reads it."""

import re
from html import unescape

_TAG = re.compile(r"<(/?)(\w*+)[^<>]*>")
_VOID = frozenset({"area", "br", "col", "hr", "img", "wbr"})
# Converting is slow, and more so with depth, so it stops at about as much as could be shown.
_MARKUP_PER_SHOWN_CHAR = 8
_SHOWN_CHARS_PER_TAG = 4
_MAX_DEPTH = 40


def to_markdown(html: str, max_chars: int) -> tuple[str, bool]:
    """Markdown for sanitised HTML, and whether it covers all of it."""
    from markdownify import markdownify

    part = html[: max_chars * _MARKUP_PER_SHOWN_CHAR]
    depth = deepest = 0
    for count, tag in enumerate(_TAG.finditer(part)):
        if count * _SHOWN_CHARS_PER_TAG > max_chars:
            part = part[: tag.start()]
            break
        if tag[2] not in _VOID:
            depth = max(depth - 1, 0) if tag[1] else depth + 1
            deepest = max(deepest, depth)
    if deepest > _MAX_DEPTH:
        text = " ".join(unescape(_TAG.sub(" ", part)).split())
    else:
        # Unescaped, so that order_id and 2*3 reach the model as the tool wrote them.
        text = markdownify(
            part, heading_style="atx", escape_underscores=False, escape_asterisks=False
        )
    return text.strip(), len(part) == len(html)
