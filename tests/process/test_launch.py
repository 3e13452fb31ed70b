import subprocess

import pytest

from mendd.process.launch import argv


@pytest.mark.parametrize(
    "command",
    [
        "printf '%s|' 'a;b' \"c && d\" e\\ f",
        "printf a; printf b",
        "printf a && printf b",
        "printf a | tr a b",
        "printf a\nprintf b",
        "A=1 printenv A",
        "printf $(printf a) `printf b`",
        "cd /",
        "exit 3",
        "! false",
        "printf a 2>&1 # it's a comment",
    ],
)
def test_a_string_means_what_it_means_to_sh(command):
    ours, shells = (
        subprocess.run(words, capture_output=True)
        for words in (argv(command), ["sh", "-c", command])
    )

    assert (ours.returncode, ours.stdout) == (shells.returncode, shells.stdout)


def test_sh_gives_way_to_a_lone_program():
    with subprocess.Popen(argv("sh -c 'echo $$' 2>&1"), stdout=subprocess.PIPE) as process:
        assert int(process.stdout.read()) == process.pid
