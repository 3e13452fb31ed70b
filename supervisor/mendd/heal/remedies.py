"""What a trial can try. It applies a remedy, judges the service, and keeps or reverts it."""

import errno
from typing import Protocol

from mendd.heal import backups
from mendd.heal.files import Changed, Tree
from mendd.home import Home
from mendd.process.lifecycle import State
from mendd.store.incident import Attempt
from mendd.store.journal import Journal

_START_UP = 0.1  # seconds that an interpreter takes to get to the service's code


class Remedy(Protocol):
    def fits(self) -> bool:
        """Whether the files are as `apply` expects them."""

    def prepare(self, home: Home, service: str) -> None:
        """Do what must be done before the trial is written down."""

    def apply(self) -> list[str]:
        """Returns the files that it has written. Raises Changed or OSError."""

    def in_place(self) -> bool:
        """Whether the files hold exactly this remedy."""

    def is_in(self, run: State) -> bool:
        """Whether it was in its files when this run read them."""

    def keep(self) -> None: ...

    def revert(self) -> list[str]:
        """Safe to repeat. Returns the files that a person has edited, which stay as they are."""


def remedy_for(attempt: Attempt, journal: Journal) -> Remedy:
    return Edit(attempt) if attempt.by_person else Patch(attempt, journal)


class Patch:
    """A change that mendd writes itself, and takes back unless it is kept."""

    def __init__(self, attempt: Attempt, journal: Journal) -> None:
        self._attempt, self._journal = attempt, journal
        self._tree = Tree(attempt.root, attempt.user)

    def fits(self) -> bool:
        return all(self._tree.digest(file) == old for file, (old, _) in self._attempt.files.items())

    def prepare(self, home: Home, service: str) -> None:
        files = {file: self._journal.blob(old) for file, (old, _) in self._attempt.files.items()}
        for file in files:
            self._tree.check_editable(file)
        backups.back_up(home.backups, service, self._attempt, files)

    def apply(self) -> list[str]:
        for file, (old, new) in self._attempt.files.items():
            self._tree.replace(file, old, self._journal.blob(new), on_trial=True)
        return list(self._attempt.files)

    def in_place(self) -> bool:
        return _holds(self._tree, self._attempt)

    def is_in(self, run: State) -> bool:
        return False

    def keep(self) -> None:
        for file, (_, new) in self._attempt.files.items():
            self._tree.tidy(file, new)

    def revert(self) -> list[str]:
        edited = [file for file in self._attempt.files if not self._put_back(file)]
        self.keep()
        return edited

    def _put_back(self, file: str) -> bool:
        tree, (old, new), trial = self._tree, self._attempt.files[file], self._attempt.trial
        if tree.digest(file) == old:
            # Our own restore would have used up the copy, so then a person has put the file back.
            return not (trial and trial.run and tree.is_on_trial(file, new))
        if (now := tree.digest(file)) and now != new and tree.is_on_trial(file, now):
            raise OSError(errno.EBUSY, "another fix is on trial in it")
        try:
            tree.replace(file, new, self._journal.blob(old))
        except (Changed, FileNotFoundError, NotADirectoryError):
            return False
        except OSError:
            if tree.digest(file) == new or not tree.was_replaced(file):
                raise
            return False
        return True


class Edit:
    """A change that someone else has saved. It is on disk already, and is never taken back."""

    def __init__(self, attempt: Attempt) -> None:
        self._attempt, self._tree = attempt, Tree(attempt.root, attempt.user)

    def fits(self) -> bool:
        return self.in_place()

    def prepare(self, home: Home, service: str) -> None:
        pass

    def apply(self) -> list[str]:
        return []

    def in_place(self) -> bool:
        return _holds(self._tree, self._attempt)

    def is_in(self, run: State) -> bool:
        asked = run.last and run.last.run == run.run and run.last.ending == "asked"
        if not run.run or asked or run.phase == "stopping":
            return False
        # A job that has succeeded may have read a file that was saved while it was starting up.
        done = run.last if run.phase == "done" else None
        read_by = min(run.began + _START_UP, done.at) if done else run.loaded
        return not any(self._tree.changed_since(file, read_by) for file in self._attempt.files)

    def keep(self) -> None:
        pass

    def revert(self) -> list[str]:
        return []


def _holds(tree: Tree, attempt: Attempt) -> bool:
    return all(tree.digest(file) == new for file, (_, new) in attempt.files.items())
