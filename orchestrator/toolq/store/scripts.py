"""Assembling the Lua scripts: each is the shared library, then its own body."""

import hashlib
import json
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from toolq.store.doorbell import TEMPLATE
from toolq.store.keys import FORMAT, LANES

BUCKET_RATIO = 1.2
"""Durations are counted in buckets that grow by this factor."""

# In order: each uses only those before it.
_LIBRARY = (
    "records", "audit", "commit", "phases", "breaker", "limits", "memos", "settle", "begin"
)  # fmt: skip
# Lua builds every function anew each time that a script runs, so a waiter's do without the rest.
_WAITERS_SCRIPTS, _WAITERS_LIBRARY = ("watch", "read_run", "read_events"), _LIBRARY[:3]


class Script(NamedTuple):
    source: bytes
    sha: bytes


@cache
def scripts() -> dict[str, Script]:
    folder = files(__package__) / "lua"
    constants = (
        f"local FORMAT, BUCKET_RATIO = {FORMAT}, {BUCKET_RATIO}\n"
        f"local LANES = {{ {', '.join(map(json.dumps, LANES))} }}\n"
        f"local DOORBELL = [==[{TEMPLATE}]==]\n"
    )
    parts = {name: (folder / "lib" / f"{name}.lua").read_text("utf-8") for name in _LIBRARY}
    assembled = {}
    for file in folder.iterdir():
        if file.is_file():
            name = file.name.removesuffix(".lua")
            # A full Redis lets accepted runs finish. With no shebang, it refuses submit only at
            # its first write, so that one sent again still finds its run.
            shebang = "" if name == "submit" else "#!lua flags=allow-oom"
            used = _WAITERS_LIBRARY if name in _WAITERS_SCRIPTS else _LIBRARY
            library = "\n".join(parts[part] for part in used)
            body = f"return commit((function()\n{file.read_text('utf-8')}\nend)())"
            source = f"{shebang}\n{constants}{library}\n{body}".encode()
            sha = hashlib.sha1(source, usedforsecurity=False).hexdigest().encode()
            assembled[name] = Script(source, sha)
    return assembled
