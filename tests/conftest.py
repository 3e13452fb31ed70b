import contextlib

import pytest

pytest.register_assert_rewrite("support")

from support.project import Project  # noqa: E402


@pytest.fixture
def make_project(tmp_path):
    """Makes scratch projects, and ends whatever they started."""
    with contextlib.ExitStack() as stack:
        yield lambda name: stack.enter_context(contextlib.closing(Project(tmp_path / name)))


@pytest.fixture
def project(make_project):
    return make_project("project")
