from contextlib import ExitStack, closing

import pytest

from tests.chaos.rig import Rig


@pytest.fixture
def keep():
    """Closes what it is given when the test ends, last first."""
    with ExitStack() as stack:
        yield lambda thing: stack.enter_context(closing(thing))


@pytest.fixture
def new_rig(keep, redis_server, tmp_path):
    """On the suite's shared Redis, unless the test brings one that it may break."""
    return lambda server=redis_server, **settings: keep(Rig(server, tmp_path / "rig", **settings))
