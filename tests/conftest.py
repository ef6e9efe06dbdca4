import os

import pytest

from tests.harness import Fleet, RedisServer


def pytest_configure():
    # A developer's own settings must not point a test at their Redis.
    for name in list(os.environ):
        if name.startswith("TOOLQ_") and name != "TOOLQ_PARSING_CASES":
            del os.environ[name]


@pytest.fixture(scope="session")
def redis_server(tmp_path_factory):
    server = RedisServer(tmp_path_factory.mktemp("redis"))
    yield server
    server.kill()


@pytest.fixture
def new_fleet(redis_server, tmp_path):
    """Makes fleets, without workers yet, that end with the test."""
    fleets = []

    def make(url=redis_server.url, **settings):
        fleets.append(Fleet(url, tmp_path / f"fleet-{len(fleets)}", **settings))
        return fleets[-1]

    yield make
    for fleet in fleets:
        fleet.close()
