"""The one way that data becomes JSON, and the one way that it becomes a name."""

import hashlib
import json

_compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode
_canonical = json.JSONEncoder(separators=(",", ":"), sort_keys=True).encode


def to_json(data: object, *, exact: bool = False) -> bytes:
    """A lone surrogate, which UTF-8 cannot hold, becomes "?" or, if `exact`, a ValueError."""
    return _compact(data).encode(errors="strict" if exact else "replace")


def digest(*parts: object) -> str:
    """The same for equal JSON data, whatever the order of its keys."""
    return hashlib.blake2b(_canonical(parts).encode(), digest_size=12).hexdigest()
