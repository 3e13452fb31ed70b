"""mendd and its peers, each set up to run the same shell scripts and keep their output."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import tomli_w

BIN = Path(sys.executable).parent


class Contender:
    """`services` maps names to argument lists. Logs are not rotated.

    Given the descriptor `output`, it stays in the foreground and shows their output there.
    """

    def __init__(
        self, folder: Path, services: dict[str, list[str]], output: int | None = None
    ) -> None:
        self.folder, self.services, self.output = folder, services, output
        self.env = dict(os.environ)
        self.configure()

    def run(self, *command: object) -> subprocess.Popen[bytes]:
        quiet = subprocess.DEVNULL
        words = [str(word) for word in command]
        return subprocess.Popen(
            words,
            cwd=self.folder,
            env=self.env,
            stdin=quiet,
            stdout=self.output or quiet,
            stderr=quiet,
        )

    def configure(self) -> None:
        raise NotImplementedError

    def start(self) -> subprocess.Popen[bytes]:
        raise NotImplementedError

    def status(self) -> subprocess.Popen[bytes] | None:
        return None

    def log(self, name: str) -> Path:
        return self.folder / f"{name}.log"


class Mendd(Contender):
    name, program = "mendd", str(BIN / "mendd")

    def configure(self) -> None:
        services = {name: {"command": argv} for name, argv in self.services.items()}
        config = {"defaults": {"window": 1, "log_max_size": 0}, "services": services}
        (self.folder / "config.toml").write_text(tomli_w.dumps(config))

    def start(self) -> subprocess.Popen[bytes]:
        return self.run(self.program, "up", *([] if self.output else ["--detach"]))

    def status(self) -> subprocess.Popen[bytes]:
        return self.run(self.program, "status", "--json")

    def log(self, name: str) -> Path:
        return self.folder / f".mendd/logs/{name}.log"


class Supervisord(Contender):
    name, program = "supervisord", str(BIN / "supervisord")

    def configure(self) -> None:
        text = (
            f"[supervisord]\nminfds={min(8 * len(self.services) + 1024, 20000)}\n"
            f"nodaemon={bool(self.output)}\nsilent=true\n"
            "[unix_http_server]\nfile=%(here)s/s.sock\n"
            "[supervisorctl]\nserverurl=unix://%(here)s/s.sock\n"
            "[rpcinterface:supervisor]\n"
            "supervisor.rpcinterface_factory=supervisor.rpcinterface:make_main_rpcinterface\n"
        )
        for name, argv in self.services.items():
            text += (
                f"[program:{name}]\ncommand={shlex.join(argv)}\nredirect_stderr=true\n"
                f"stdout_logfile={self.target(name)}\nstdout_logfile_maxbytes=0\n"
            )
        (self.folder / "supervisord.conf").write_text(text)

    def target(self, name: str) -> Path:
        return self.log(name)

    def start(self) -> subprocess.Popen[bytes]:
        return self.run(self.program, "-c", self.folder / "supervisord.conf")

    def status(self) -> subprocess.Popen[bytes]:
        return self.run(BIN / "supervisorctl", "-c", self.folder / "supervisord.conf", "status")


class Forwarding(Supervisord):
    """As in a container: the output goes to supervisord's own, and into no log."""

    def target(self, name: str) -> Path:
        return Path("/dev/stdout")


class Pm2(Contender):
    name, program = "pm2", "pm2"

    def configure(self) -> None:
        # With these, and no network, it does not report home.
        (home := self.folder / "pm2").mkdir()
        (home / "touch").touch()
        self.env |= {"PM2_HOME": str(home), "PM2_DISABLE_VERSION_CHECK": "1"}
        apps = [
            {
                "name": name,
                "script": shutil.which(argv[0]),
                "args": argv[1:],
                "interpreter": "none",
                "out_file": str(self.log(name)),
                "merge_logs": True,
            }
            for name, argv in self.services.items()
        ]
        (self.folder / "apps.json").write_text(json.dumps({"apps": apps}))

    def start(self) -> subprocess.Popen[bytes]:
        return self.run(self.program, "start", "apps.json")

    def status(self) -> subprocess.Popen[bytes]:
        return self.run(self.program, "jlist")


class S6(Contender):
    name, program = "s6", "s6-svscan"

    def configure(self) -> None:
        for name, argv in self.services.items():
            logger = ["s6-log", "-b", "s268435455", str(self.log(name).parent)]
            for place, command in ((name, argv), (f"{name}/log", logger)):
                (script := self.folder / "scan" / place / "run").parent.mkdir(parents=True)
                script.write_text(f"#!/bin/sh\nexec {shlex.join(command)} 2>&1\n")
                script.chmod(0o755)

    def start(self) -> subprocess.Popen[bytes]:
        return self.run(self.program, "-c", 2 * len(self.services) + 10, self.folder / "scan")

    def log(self, name: str) -> Path:
        return self.folder / f"{name}-log/current"


EVERYONE = (Mendd, Supervisord, Pm2, S6)
