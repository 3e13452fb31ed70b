"""Requests lost to restarts under steady load, beside supervisord and pm2. Linux only.

python benchmarks/speed/restarts.py [--restarts 20] [--only mendd] [--servers gunicorn]
"""

import argparse
import contextlib
import json
import shutil
import signal
import sys
import time

from contenders import BIN, Mendd, Pm2, Supervisord
from run import leave_the_network, scratch

from mendd.base import linux
from support import frameworks
from support.load import Load, get
from support.model_server import ModelServer
from support.project import Project, wait_for

PORT = 8000  # in a network namespace of its own
BETWEEN = 1  # seconds of serving between restarts
PATIENCE = 60  # seconds for any one command


def answer():
    with contextlib.suppress(OSError):
        return get(PORT)


def measure(restart, count, timeout=20):
    """Each restart must have brought a new process to answer before the next begins."""
    old = wait_for(answer)
    with Load(PORT, timeout=timeout) as load:
        for _ in range(count):
            time.sleep(BETWEEN)
            restart()
            old = wait_for(lambda old=old: (new := answer()) != old and new)
    total = len(load.answers) + len(load.lost)
    return f"{len(load.lost):,} of {total:,} lost, {load.longest:.2f} s"


def with_mendd(folder, server, count):
    with ModelServer() as model:
        frameworks.serve_with_mendd(project := Project(folder), server, PORT, model)
        yield "mendd", measure(lambda: project.mendd("restart", "web"), count)
        if server == "uvicorn":
            with project.home.config.open("a") as config:
                config.write("[defaults]\ndrain = true\n")
            project.mendd("reload")
            yield "mendd with `drain`", measure(lambda: project.mendd("restart", "web"), count)
        mend = frameworks.break_and_wait_for_the_fix
        yield "mendd, one mended crash", measure(lambda: mend(project, PORT), 1, timeout=120)


def with_supervisord(folder, server, count):
    peer = Supervisord(folder, {"web": frameworks.write_app(folder, server, PORT, held=False)})
    config = folder / "supervisord.conf"
    config.write_text(f"{config.read_text()}directory={folder}\n")
    peer.start()
    restart = (BIN / "supervisorctl", "-c", config, "restart", "web")
    yield "supervisord", measure(lambda: peer.run(*restart).wait(PATIENCE), count)


def with_pm2(folder, server, count):
    peer = Pm2(folder, {"web": frameworks.write_app(folder, server, PORT, held=False)})
    if server == "node":  # Only in cluster mode does pm2 hold the port.
        app = {"name": "web", "script": "web.js", "args": [str(PORT)], "exec_mode": "cluster"}
        (folder / "apps.json").write_text(json.dumps({"apps": [app]}))
    peer.start().wait(PATIENCE)
    yield "`pm2 reload`", measure(lambda: peer.run("pm2", "reload", "web").wait(PATIENCE), count)


def main():
    works = {Mendd: with_mendd, Supervisord: with_supervisord, Pm2: with_pm2}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--restarts", type=int, default=20)
    parser.add_argument("--only", nargs="+", choices=[each.name for each in works])
    parser.add_argument("--servers", nargs="+", choices=frameworks.SERVERS)
    options = parser.parse_args()
    servers = options.servers or frameworks.SERVERS
    frameworks.python_programs()
    frameworks.program("node", "nodejs")
    leave_the_network()
    linux.adopt_orphans()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it clears up
    rows = {}
    for contender, work in works.items():
        if shutil.which(contender.program) and contender.name in (options.only or [contender.name]):
            for server in servers:
                print(f"{contender.name}, {server}", file=sys.stderr)
                with scratch() as folder:
                    for row, figure in work(folder, server, options.restarts):
                        print(f"  {row}: {figure}", file=sys.stderr)
                        rows.setdefault(row, {})[server] = figure
    print("| Requests lost, and the longest wait |", " | ".join(servers), "|")
    print("|---" * (len(servers) + 1) + "|")
    for row, figures in rows.items():
        print(f"| {row} |", " | ".join(figures.get(server, "") for server in servers), "|")


if __name__ == "__main__":
    main()
