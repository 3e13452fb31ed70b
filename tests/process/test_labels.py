"""What the foreground shows of a service's bytes."""

import random

import pytest

from mendd.base.text import plain
from mendd.process.keeper.labels import labelled


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (b"one\n\ntwo\n", "a | one\na | \na | two\n"),
        (b"no end", "a | no end\n"),
        (b"10%\r20%\r\n", "a | 10%\na | 20%\n"),
        (b"\x1b[1;31mred\x1b[0m\x1b[2J\tcaf\xc3\xa9\n", "a | red\tcafé\n"),
        (b"\x1b\x1b[m[2Jhidden\n", "a | hidden\n"),
        (b"\x00\x07 \xff\n", "a | \ufffd\ufffd \ufffd\n"),
    ],
)
def test_each_line_is_labelled_and_made_safe(data, expected):
    assert labelled(b"a | ", data).decode() == expected


def test_the_quick_way_lets_no_character_through_that_plain_would_change():
    codes = [*range(0x3000), *random.Random(1).sample(range(0x3000, 0x110000), 2000), 0xD800]
    for code in set(codes) - {ord("\n"), ord("\r")}:
        data = f"some text {chr(code)} and more".encode(errors="surrogatepass")
        assert labelled(b"> ", data).decode() == f"> {plain(data.decode(errors='replace'))}\n"
