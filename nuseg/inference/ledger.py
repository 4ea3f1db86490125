"""What nuseg wrote in an output folder: to skip finished work, and to replace only its own files.

Each input has its own record and lock, so that many jobs can share one folder.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock

from nuseg.data.sets.walking import PREDICTION_MARKER
from nuseg.errors import NusegError
from nuseg.inference.destination import is_inside_data_set
from nuseg.support.atomic import atomic_path, write_text

Facts = dict[str, Any]


class Record:
    """The files written for one input, and the `facts` that they were made from."""

    def __init__(self, out: Path, path: Path, overwrite: bool) -> None:
        self._out, self._path, self._overwrite = out, path, overwrite
        saved = _read(path)
        self._digests: dict[str, list[str]] = saved.get("digests", {})
        self._drafts: list[str] = saved.get("drafts", [])
        self._publishing: bool = saved.get("publishing", False)
        self.facts: Facts = saved.get("facts", {})

    @property
    def names(self) -> list[str]:
        return list(self._digests)

    def is_complete(self) -> bool:
        return self.has_results() and all((self._out / name).is_file() for name in self._digests)

    def has_results(self) -> bool:
        """Even if some of its files have gone, as overlays do when a disk is full."""
        is_finished = bool(self.facts) and not self._publishing
        return is_finished and any((self._out / name).is_file() for name in self._digests)

    def require_replaceable(self, names: Sequence[str]) -> None:
        for name in names:
            path = self._out / name
            if not path.exists() or self._is_ours(name):
                continue
            problem = f"{path} was not written by nuseg, or has been edited since"
            if is_inside_data_set(path):
                raise NusegError(
                    f"{problem}, and it lies in a data set. Move it away, or choose another --out."
                )
            if not self._overwrite:
                raise NusegError(
                    f"{problem}. Move it away, choose another --out, or pass --overwrite to "
                    "replace it."
                )

    def retire(self) -> None:
        """Forget these results, and delete those of their files that nobody has edited."""
        self._save(self._digests, {})
        self._delete(self.names)

    @contextmanager
    def replacing(self, names: Sequence[str]) -> Iterator[dict[str, Path]]:
        """Yield a draft to write for each of `names`, which then replace all of its files."""
        for name in self._drafts:  # Left by a job that was killed, as at a cluster's time limit.
            if Path(name).name.startswith(".draft-"):
                (self._out / name).unlink(missing_ok=True)
        with ExitStack() as stack:
            drafts = {name: stack.enter_context(atomic_path(self._out / name)) for name in names}
            self._drafts = [str(draft.relative_to(self._out)) for draft in drafts.values()]
            self._save(self._digests, self.facts)
            yield drafts
            self.require_replaceable(names)
            digests = {name: [_digest(draft)] for name, draft in drafts.items()}
            # If the job dies while publishing, the old and the new files are both known as ours.
            either = {name: digests[name] + self._digests.get(name, [])[:3] for name in names}
            self._publishing = True
            self._save(self._digests | either, self.facts)
            self._delete([name for name in self._digests if name not in drafts])
        self._digests = digests

    def finish(self, facts: Mapping[str, Any]) -> None:
        """Mark the published files as complete."""
        self._publishing = False
        self._save(self._digests, facts)

    def _delete(self, names: Sequence[str]) -> None:
        for name in filter(self._is_ours, names):
            (self._out / name).unlink()

    def _is_ours(self, name: str) -> bool:
        path = self._out / name
        return path.is_file() and _digest(path) in self._digests.get(name, ())

    def _save(self, digests: dict[str, list[str]], facts: Mapping[str, Any]) -> None:
        self._digests, self.facts = digests, dict(facts)
        saved = {"digests": digests, "facts": self.facts, "drafts": self._drafts}
        write_text(self._path, json.dumps(saved | {"publishing": self._publishing}))


class Ledger:
    """The records of the folder `out`, which is refused if `reserved` names hold others' files."""

    def __init__(self, out: Path, reserved: Sequence[str], overwrite: bool = False) -> None:
        self.out, self._overwrite = out, overwrite
        self.folder = out / PREDICTION_MARKER
        try:
            # Looked for first: a job that starts beside this one makes the ledger before any file.
            taken = [out / name for name in reserved if _holds_anything(out / name)]
            if taken and not overwrite and not self.folder.is_dir():
                raise NusegError(
                    f"{taken[0]} exists and was not written by nuseg. "
                    "Choose an empty folder for --out, or pass --overwrite."
                )
            self.folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise _unwritable(out, error) from error

    @contextmanager
    def record(self, key: str) -> Iterator[Record]:
        """The record of `key`, which no other job can open meanwhile."""
        name = file_name(key)
        lock = FileLock(self.folder / f"{name}.lock")
        try:
            lock.acquire()
        except OSError as error:
            raise _unwritable(self.out, error) from error
        try:
            yield Record(self.out, self.folder / f"{name}.json", self._overwrite)
        finally:
            lock.release()

    def completed(self) -> list[Facts]:
        """The facts of every record that has results."""
        records = (Record(self.out, path, self._overwrite) for path in _saved_in(self.folder))
        return [record.facts for record in records if record.has_results()]


def file_name(key: str) -> str:
    """Hashed, as a key may be too long for a file's name."""
    return hashlib.sha256(key.encode(errors="surrogateescape")).hexdigest()[:24]


def read_all(folder: Path) -> list[Facts]:
    return list(filter(None, map(_read, _saved_in(folder))))


def _saved_in(folder: Path) -> list[Path]:
    return [path for path in folder.glob("*.json") if not path.name.startswith(".")]


def _read(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except FileNotFoundError, ValueError:
        return {}


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _holds_anything(path: Path) -> bool:
    return any(path.iterdir()) if path.is_dir() else path.exists()


def _unwritable(out: Path, error: OSError) -> NusegError:
    return NusegError(f"Cannot write in {out}: {error.strerror}. Choose another folder for --out.")
