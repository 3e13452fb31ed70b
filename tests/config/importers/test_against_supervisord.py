"""One file, run by the real supervisord and, imported, by mendd."""

import json
import os
import subprocess
import sys
import time

import pytest

pytest.importorskip("supervisor.supervisord")

PROBE = """\
import json, os, signal, sys
folder, name, *arguments = sys.argv[1:]
umask = os.umask(0)
seen = {"arguments": arguments, "env": dict(os.environ), "cwd": os.getcwd(), "umask": umask}
with open(f"{folder}/.{name}", "w") as file:
    json.dump(seen, file)
os.rename(f"{folder}/.{name}", f"{folder}/{name}.json")
signal.pause()
"""
PROGRAMS = """\
[supervisord]
nodaemon=true
logfile=%(here)s/supervisord.log
pidfile=%(here)s/supervisord.pid
childlogdir=%(here)s
environment=SHARED="for all",LAYER=outer

[program:literal]
command=RUN literal $HOME ${PATH} * && 'a; b' "c \\"d\\"" 100%% x#y '' ; a comment
    --continued=%(program_name)s/%(group_name)s "%(ENV_TWO_WORDS)s" "%(ENV_LAYER)s"
environment=LAYER=inner,ODD="a,b=c 'd' 5%% ${E}",
    PATH="/opt/bin:%(ENV_PATH)s",TWO_WORDS="mine",BEFORE="%(ENV_TWO_WORDS)s"
directory=%(here)s/sub folder
umask=027

[program:split]
command=RUN split %(ENV_TWO_WORDS)s %(ENV_EMPTY)s %(ENV_QUOTED)s --token=%(ENV_TOKEN)s

[program:worker]
command=RUN worker-%(process_num)d --port=%(process_num)04d --of %(numprocs)d
process_name=%(program_name)s_%(process_num)d
numprocs=%(ENV_COUNT)s
numprocs_start=9
environment=SLOT="slot %(process_num)03d"

[program:plain]
command=RUN plain-%(process_num)s
process_name=%(program_name)s_%(process_num)d
numprocs=2
environment=SLOT="%(process_num)d"

[group:team]
programs=literal
"""
PROCESSES = {"literal", "split", "worker-9", "worker-10", "plain-0", "plain-1"}
# What each supervisor, or sh, adds of its own accord.
OWN_VARIABLES = ("SUPERVISOR_", "MENDD_", "PYTHON", "PWD", "OLDPWD", "SHLVL", "_")


def observe(command, cwd, env, reports):
    """What each process was given by the supervisor that this command starts."""
    with subprocess.Popen([sys.executable, "-m", *command], cwd=cwd, env=env) as supervisor:
        try:
            deadline = time.monotonic() + 60
            while {path.stem for path in reports.glob("*.json")} != PROCESSES:
                assert supervisor.poll() is None
                assert time.monotonic() < deadline
                time.sleep(0.05)
        finally:
            supervisor.terminate()
    seen = {}
    for path in reports.glob("*.json"):
        seen[path.stem] = report = json.loads(path.read_text())
        report["env"] = {k: v for k, v in report["env"].items() if not k.startswith(OWN_VARIABLES)}
        path.unlink()
    return seen


def test_imported_programs_get_the_same_arguments_environment_and_folder(tmp_path):
    old, new, reports = tmp_path / "old", tmp_path / "new", tmp_path / "reports"
    for folder in (old / "sub folder", new, reports):
        folder.mkdir(parents=True)
    (old / "probe.py").write_text(PROBE)
    run = f'"{sys.executable}" -I -S "%(here)s/probe.py" "{reports}"'
    (old / "supervisord.conf").write_text(PROGRAMS.replace("RUN", run))
    env = {
        "PATH": os.defpath,
        "HOME": str(tmp_path),
        "LC_ALL": "C.UTF-8",
        "TWO_WORDS": "-v *",
        "EMPTY": "",
        "QUOTED": "--name 'a b'",
        "TOKEN": "hunter2",
        "COUNT": "2",
    }
    command = [sys.executable, "-m", "mendd", "import", old / "supervisord.conf"]
    (new / "config.toml").write_bytes(subprocess.check_output(command, cwd=new, env=env))

    expected = observe(["supervisor.supervisord", "-c", "supervisord.conf"], old, env, reports)
    assert expected["split"]["arguments"] == ["-v", "*", "--name", "a b", "--token=hunter2"]
    assert observe(["mendd", "up"], new, env, reports) == expected
