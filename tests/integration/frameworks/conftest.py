import fcntl
import secrets

import pytest

from tests.harness import Fleet
from tests.integration.frameworks.chats import FRAMEWORKS, TELEMETRY_OFF, chat_class


@pytest.fixture(scope="session")
def shop(redis_server, tmp_path_factory):
    fleet = Fleet(redis_server.url, tmp_path_factory.mktemp("shop"))
    fleet.start_workers(
        "tests.integration.frameworks.shop:tools", env={"SHOP_LEDGER": str(fleet.folder)}
    )
    yield fleet
    fleet.close()


@pytest.fixture(autouse=True)
def telemetry_off(monkeypatch):
    for name, value in TELEMETRY_OFF.items():
        monkeypatch.setenv(name, value)


@pytest.fixture(params=FRAMEWORKS)
def chat(request, shop, telemetry_off):
    return chat_class(request.param)(shop.async_orchestrator())


class Order:
    def __init__(self, folder):
        self.id = secrets.token_hex(4)
        self._path = folder / self.id

    def file(self, suffix):
        return self._path.with_suffix(suffix)

    @property
    def writes(self):
        return self._path.read_text().split() if self._path.exists() else []

    def let_shipping_finish(self):
        """If `ship` were still alive, it would have written by the time that this returns."""
        self.file(".answer").touch()
        with self.file(".lock").open("w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)


@pytest.fixture
def order(shop):
    return Order(shop.folder)
