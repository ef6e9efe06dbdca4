"""Call ids and tool names that providers accept."""

import os
import re
from hashlib import blake2s

# Wider than what every API takes: a server accepts its own ids, and Kimi depends on their form.
_USABLE_ID = re.compile(r"[A-Za-z0-9_.:-]{1,128}")
_PORTABLE_ID = re.compile(r"[A-Za-z0-9_-]{1,40}")
_NOT_IN_A_NAME = re.compile(r"[^A-Za-z0-9_-]|^(?=[0-9-])")


def mint_id() -> str:
    return f"call_{os.urandom(12).hex()}"


def claim_id(given: object, taken: set[str]) -> str:
    """The provider's id if it is usable and new to this turn, or else a fresh one."""
    if not isinstance(given, str) or given in taken or not _USABLE_ID.fullmatch(given):
        given = mint_id()
    taken.add(given)
    return given


def portable_id(call_id: str) -> str:
    if _PORTABLE_ID.fullmatch(call_id):
        return call_id
    return f"call_{blake2s(call_id.encode(), digest_size=12).hexdigest()}"


def portable_name(name: str) -> str:
    return _NOT_IN_A_NAME.sub("_", name[:64])[:64] or "unreadable_call"
