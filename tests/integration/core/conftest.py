import secrets

import pytest

from tests.harness import Fleet
from tests.integration.core.box import Ledger
from toolq import Caller

BOX = "tests.integration.core.box:tools"


@pytest.fixture(scope="session")
def fleet(redis_server, tmp_path_factory):
    fleet = Fleet(redis_server.url, tmp_path_factory.mktemp("core"))
    for worker in fleet.start_workers(BOX, 2, wait=False):
        worker.wait_until_ready()
    yield fleet
    fleet.close()


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path / "ledger")


@pytest.fixture
def caller():
    return Caller(secrets.token_hex(4), tenant=secrets.token_hex(4))
