import pytest

from support.rules import History


@pytest.fixture
def history(project):
    made = History(project)
    yield made
    made.store.close()
