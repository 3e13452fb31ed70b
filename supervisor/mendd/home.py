"""Where one project's files live. Needs the configuration's place, never its contents."""

from pathlib import Path
from typing import NamedTuple

from mendd.errors import BadInput

CONFIG_NAME = "config.toml"


class Home(NamedTuple):
    config: Path

    @property
    def root(self) -> Path:
        return self.config.parent

    @property
    def state(self) -> Path:
        return self.root / ".mendd"

    @property
    def logs(self) -> Path:
        return self.state / "logs"

    @property
    def database(self) -> Path:
        return self.state / "mendd.db"

    @property
    def socket(self) -> Path:
        return self.state / "control.sock"

    @property
    def lock(self) -> Path:
        return self.state / "keeper.lock"

    @property
    def deploy_lock(self) -> Path:
        return self.state / "deploy.lock"

    @property
    def daemon_log(self) -> Path:
        return self.state / "daemon.log"

    @property
    def backups(self) -> Path:
        return self.root / "backups"

    @property
    def rules(self) -> Path:
        return self.root / "rules"

    def make_state(self) -> None:
        """Create the state folder, private to its owner and invisible to git."""
        try:
            self.state.mkdir(mode=0o700, exist_ok=True)
            self.state.chmod(0o700)
            self.logs.mkdir(mode=0o700, exist_ok=True)
            if not (ignore := self.state / ".gitignore").exists():
                ignore.write_text("*\n")
        except OSError as error:
            raise BadInput(
                f"{self.state}: {error.strerror}. mendd keeps its state there: "
                "run it as that folder's owner, or move the configuration."
            ) from error


def find_home(given: Path | None) -> Home:
    """The home of the file given, or of the nearest configuration here or above."""
    if given is not None:
        path = given / CONFIG_NAME if given.is_dir() else given
        home = Home(path.absolute().parent.resolve() / path.name)
        if home.config.exists() or home.state.is_dir():
            return home
        raise BadInput(f"{path}: no such file. Check the path, or write one with `mendd init`.")
    here = Path.cwd()
    for folder in (here, *here.parents):
        home = Home(folder / CONFIG_NAME)
        if home.config.exists() or home.socket.exists():
            return home
    raise BadInput(
        f"There is no {CONFIG_NAME} in {here} or above it. "
        "Write one with `mendd init`, or name one with `mendd -c FILE`."
    )
