"""The typed operations, against daemons of other versions."""

import pytest

from mendd.errors import MenddError
from mendd.protocol import messages, ops


def test_an_argument_at_its_default_is_not_sent_since_an_older_daemon_would_refuse_it():
    assert ops.Approve(3, "ada").arguments() == {"id": 3, "by": "ada"}
    assert ops.Approve(3, always=True).arguments() == {"id": 3, "always": True}


def test_a_field_from_a_newer_daemon_is_passed_over():
    assert ops.Ping().read({"pid": 7, "version": "9", "new": []}) == messages.Pong(7, "9")


def test_an_answer_of_another_shape_is_an_error_with_a_remedy():
    with pytest.raises(MenddError, match=r"`ping` .*\$\.pid.*mendd upgrade"):
        ops.Ping().read({"pid": "seven", "version": "9"})
