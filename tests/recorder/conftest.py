import pytest

from support.recorded import Recorded, pythons


@pytest.fixture
async def recorded(tmp_path):
    service = Recorded(tmp_path)
    yield service
    service.close()


@pytest.fixture(params=pythons(), ids=str)
def python(request, recorded):
    """Runs the test on the oldest supported Python that is installed, and on the newest."""
    recorded.python = request.param.path
    return request.param
