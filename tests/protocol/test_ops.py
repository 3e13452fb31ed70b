"""The typed operations, against daemons of other versions."""

import asyncio

import pytest

from mendd.errors import BadInput, MenddError
from mendd.protocol import messages, ops
from mendd.protocol.server import ControlServer


def test_an_argument_at_its_default_is_not_sent_since_an_older_daemon_would_refuse_it():
    assert ops.Approve(3, "ada").arguments() == {"id": 3, "by": "ada"}
    assert ops.Approve(3, always=True).arguments() == {"id": 3, "always": True}


def test_a_field_from_a_newer_daemon_is_passed_over():
    assert ops.Ping().read({"pid": 7, "version": "9", "new": []}) == messages.Pong(7, "9")


def test_an_answer_of_another_shape_is_an_error_with_a_remedy():
    with pytest.raises(MenddError, match=r"`ping` .*\$\.pid.*mendd upgrade"):
        ops.Ping().read({"pid": "seven", "version": "9"})


async def test_an_argument_that_the_daemon_lacks_is_refused_with_a_remedy(tmp_path):
    class Older(ops.Op[str], tag="approve"):
        id: int

    server = ControlServer(tmp_path / "s", [Older.served_by(lambda op: f"Approved {op.id}.")])
    await server.listen()
    try:
        assert await asyncio.to_thread(ops.Approve(3).ask, tmp_path / "s") == "Approved 3."
        with pytest.raises(BadInput, match=r"`always`.*mendd upgrade"):
            await asyncio.to_thread(ops.Approve(3, always=True).ask, tmp_path / "s")
    finally:
        await server.close()
