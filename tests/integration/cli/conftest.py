import pytest

from tests.harness import Fleet
from tests.integration.cli.shell import DESK


@pytest.fixture(scope="session")
def desk(redis_server, tmp_path_factory):
    fleet = Fleet(redis_server.url, tmp_path_factory.mktemp("desk"))
    fleet.start_workers(DESK)
    yield fleet
    fleet.close()


@pytest.fixture
def ledger(tmp_path):
    (path := tmp_path / "ledger").touch()
    return path
