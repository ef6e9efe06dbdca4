import pytest

from tests.harness import Fleet
from tests.integration.gateway.serving import SHOP, Gateway, Ledger


@pytest.fixture(scope="package")
def fleet(redis_server, tmp_path_factory):
    fleet = Fleet(redis_server.url, tmp_path_factory.mktemp("gateway"))
    fleet.start_workers(SHOP)
    yield fleet
    fleet.close()


@pytest.fixture(scope="package")
def gateway(fleet):
    with Gateway(fleet, max_reply_bytes=100_000) as gateway:
        yield gateway


@pytest.fixture
def ledger(tmp_path):
    return Ledger(tmp_path)
