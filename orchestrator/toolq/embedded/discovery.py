"""How a process finds the `toolq dev` of its folder."""

import fcntl
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from toolq.contract.errors import StartupError

NO_REDIS = (
    "No Redis to talk to. Either set TOOLQ_REDIS_URL (or pass redis_url), "
    "or start `toolq dev module:tools` in this folder."
)

_FILE = Path(".toolq", "dev")


def find_dev_url() -> str | None:
    try:
        with _FILE.open() as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return file.read() or None
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        pass
    return None


@contextmanager
def claim_folder() -> Iterator[Callable[[str], object]]:
    """Yields a function that advertises a URL. The lock, not the file, says that it is alive."""
    _FILE.parent.mkdir(mode=0o700, exist_ok=True)
    (_FILE.parent / ".gitignore").write_text("*\n")
    with _FILE.open("ab", buffering=0) as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise StartupError("`toolq dev` is already running in this folder.") from None
        file.truncate(0)
        yield lambda url: file.write(url.encode())
