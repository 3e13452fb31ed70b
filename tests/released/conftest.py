import pytest

from released import surface


@pytest.fixture
def shop(project):
    """The project that release 0.1.0 left behind. None of its services starts unasked."""
    surface.unpack(project.root)
    return project
