"""Getting a public data set's files into the cache, all checked by SHA-256."""

import glob
import hashlib
import os
import sys
import tempfile
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from nuseg.data.sets.cache import cache_folder, filling_cache
from nuseg.errors import NusegError
from nuseg.support.atomic import write_bytes

# Hosts limit the rate of requests, so any more files than this come as one archive.
FEW_FILES = 10


@dataclass(frozen=True)
class Part:
    """A file below the set's folder or, with a `*` in its name, all the files that match.

    `sha256` is that of their bytes end to end, in order of name.
    """

    path: PurePosixPath
    sha256: str

    def among(self, names: Iterable[str]) -> list[str]:
        visible = (name for name in names if not name.startswith("."))
        return sorted(name for name in visible if fnmatchcase(name, self.path.name))

    def is_made_of(self, contents: Iterable[bytes]) -> bool:
        return hashlib.sha256(b"".join(contents)).hexdigest() == self.sha256


@dataclass(frozen=True)
class Source:
    """A zip at the address `archive`, whose `folder` holds what the set keeps in `into`.

    If the files are also served singly, `files` is the address of the archive's root. A source
    that has some of the set's paths and not others names them by the pattern `only`.
    """

    archive: str
    files: str | None = None
    folder: str = ""
    into: str = ""
    only: str = "*"

    @property
    def file_name(self) -> str:
        return self.archive.rpartition("/")[2]

    def offers(self, part: Part) -> bool:
        return part.path.is_relative_to(self.into) and fnmatchcase(str(part.path), self.only)

    def place_of(self, part: Part) -> PurePosixPath:
        return self.folder / part.path.relative_to(self.into)

    def address_of(self, part: Part) -> str | None:
        if self.files and self.offers(part) and "*" not in part.path.name:
            return f"{self.files}/{quote(str(self.place_of(part)))}"
        return None


def github(
    repository: str, commit: str, folder: str = "", into: str = "", only: str = "*"
) -> Source:
    return Source(
        f"https://github.com/{repository}/archive/{commit}.zip",
        f"https://raw.githubusercontent.com/{repository}/{commit}",
        folder,
        into,
        only,
    )


class Download:
    """Fills the cache's folder `name` from the mirror folder, then from `sources` in order."""

    def __init__(self, name: str, parts: Iterable[Part], sources: Iterable[Source]) -> None:
        self.name, self.parts, self.sources = name, list(parts), list(sources)
        self.folder = cache_folder() / name
        self._missing: list[Part] = []
        self._failures: list[str] = []

    def obtain(self, credit: str = "") -> list[Path]:
        """Every file, intact and in the cache. `credit` is printed when they first arrive."""
        if not all(map(self._is_cached, self.parts)):
            with filling_cache(self.name):
                self._missing = [part for part in self.parts if not self._is_cached(part)]
                self._from_this_machine()
                for source in self.sources:
                    if self._wanted_from(source):
                        self._from_network(source)
                if self._missing:
                    raise NusegError(self._advice())
            print(credit, file=sys.stderr)
        return [file for part in self.parts for file in self._cached_files(part)]

    def _cached_files(self, part: Part) -> list[Path]:
        folder = self.folder / part.path.parent
        return [folder / name for name in part.among(file.name for file in folder.glob("*"))]

    def _is_cached(self, part: Part) -> bool:
        return part.is_made_of(map(_readable_bytes, self._cached_files(part)))

    def _wanted_from(self, source: Source) -> list[Part]:
        return [part for part in self._missing if source.offers(part)]

    def _from_this_machine(self) -> None:
        named = os.environ.get("NUSEG_DATA_MIRROR")
        mirrors = [Path(named).expanduser() / self.name] if named else []
        for mirror in mirrors if self._missing else ():
            # Unlike pathlib's, this glob follows links to folders.
            paths = glob.glob("**", root_dir=mirror, recursive=True)  # noqa: PTH207
            self._take(Source(""), paths, lambda path, root=mirror: _readable_bytes(root / path))
            if self._missing:
                cause = "is absent or has the wrong SHA-256 checksum"
                self._failures.append(f"{mirror / self._missing[0].path} {cause}")
        for source in self.sources:
            for archive in (folder / source.file_name for folder in (*mirrors, self.folder)):
                if self._wanted_from(source) and archive.is_file():
                    self._unpack(archive, source, str(archive))

    def _from_network(self, source: Source) -> None:
        from nuseg.data.sets.transfer import TransferError, WrongFileError, save

        print(f"Downloading {self.name} from {source.archive}", file=sys.stderr)
        wanted = self._wanted_from(source)
        singly = len(wanted) <= FEW_FILES and all(map(source.address_of, wanted))
        # In the cache, since the system's temporary folder may be too small for an archive.
        with tempfile.TemporaryDirectory(prefix=".download-", dir=cache_folder()) as scratch:
            try:
                if not singly:
                    save(source.archive, Path(scratch, "all.zip"))
                    self._unpack(Path(scratch, "all.zip"), source, source.archive)
            except TransferError as error:
                self._failures.append(str(error))
        for part in self._wanted_from(source):
            if address := source.address_of(part):
                try:
                    save(address, self.folder / part.path, part.sha256)
                    self._missing.remove(part)
                except TransferError as error:
                    self._failures.append(str(error))
                    if not isinstance(error, WrongFileError):
                        return

    def _unpack(self, archive: Path, source: Source, shown_as: str) -> None:
        try:
            with zipfile.ZipFile(archive) as packed:
                self._take(source, packed.namelist(), packed.read)
        except zipfile.BadZipFile, zlib.error, EOFError:
            self._failures.append(f"{shown_as} is not an intact zip file")
            return
        if lacking := self._wanted_from(source):
            self._failures.append(f"{shown_as} has no intact {source.place_of(lacking[0])}")

    def _take(self, source: Source, paths: Iterable[str], read: Callable[..., bytes]) -> None:
        """Store each missing part that is intact among `paths`, below whatever outer folders."""
        folders: dict[PurePosixPath, dict[str, str]] = defaultdict(dict)
        for path in paths:
            folders[PurePosixPath(path).parent][PurePosixPath(path).name] = path
        for part in self._wanted_from(source):
            tail = source.place_of(part).parent.parts
            for folder, files in folders.items():
                if folder.parts[len(folder.parts) - len(tail) :] == tail:
                    contents = {name: read(files[name]) for name in part.among(files)}
                    if part.is_made_of(contents.values()):
                        self._store(part, contents)
                        break

    def _store(self, part: Part, contents: dict[str, bytes]) -> None:
        if strangers := [file for file in self._cached_files(part) if file.name not in contents]:
            raise NusegError(f"{strangers[0]} is no part of '{self.name}'. Move it elsewhere.")
        for name, content in contents.items():
            write_bytes(self.folder / part.path.with_name(name), content)
        self._missing.remove(part)

    def _advice(self) -> str:
        archives = {
            f"{source.archive} as {self.folder / source.file_name}": None
            for part in self._missing
            if (source := next(filter(lambda source: source.offers(part), self.sources), None))
        }
        lines = [
            f"Could not get all of '{self.name}', such as {self._missing[0].path}: "
            f"{'; '.join(list(dict.fromkeys(self._failures))[:6])}.",
            "Run again once the network is back, or do one of these:",
            f"- Save {', and '.join(archives)}.",
        ]
        addresses = {
            part: address
            for source in reversed(self.sources)
            for part in self._missing
            if (address := source.address_of(part))
        }
        if len(addresses) == len(self._missing):
            listing = cache_folder() / f"{self.name}-missing.tsv"
            rows = (
                f"{address}\t{self.folder / part.path}\n" for part, address in addresses.items()
            )
            write_bytes(listing, "".join(rows).encode())
            lines.append(f"- Save each address in {listing} at the path beside it.")
        lines.append(
            f"- Run `nuseg check {self.name}` on a machine that is online, copy its cache folder "
            "here, and set NUSEG_DATA_MIRROR to the copy."
        )
        return "\n".join(lines)


def _readable_bytes(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() and os.access(path, os.R_OK) else b""
