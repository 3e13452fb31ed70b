"""A scratch git repository."""

import os
import subprocess


class Repository:
    def __init__(self, path):
        self.path = path
        path.mkdir()
        self.git("init", "-q")

    def git(self, *arguments):
        env = {"PATH": os.environ["PATH"], "GIT_CONFIG_NOSYSTEM": "1"}
        who = ("-c", "user.name=test", "-c", "user.email=test@example.org")
        command = ["git", *who, *arguments]
        return subprocess.run(command, cwd=self.path, env=env, check=True, capture_output=True)

    def commit(self, message, text, file="app.py"):
        (self.path / file).write_text(text + "\n")
        self.git("add", file)
        self.git("commit", "-qm", message)
