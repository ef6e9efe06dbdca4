import pytest

from tests.deploy import programs as conda
from tests.deploy.chart import Helm
from tests.deploy.containers import Host, install_image


@pytest.fixture(scope="session")
def programs():
    return conda.install()


@pytest.fixture
def helm(programs, tmp_path):
    return Helm(programs, tmp_path)


@pytest.fixture(scope="session")
def image(tmp_path_factory):
    return install_image(tmp_path_factory.mktemp("image"))


@pytest.fixture
def host(image, programs, tmp_path):
    host = Host(tmp_path, image, programs)
    yield host
    host.close()
