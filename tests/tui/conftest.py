import time

import pytest

from tui.canned import Canned


@pytest.fixture(autouse=True)
def the_same_everywhere():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "UTC")
        patch.setenv("SUDO_USER", "operator")
        for name in ("NO_COLOR", "COLORFGBG", "MENDD_THEME"):
            patch.delenv(name, raising=False)
        time.tzset()
        yield
    time.tzset()


@pytest.fixture
def canned():
    return Canned()
