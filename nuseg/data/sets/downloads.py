"""Getting a public data set's files into the cache, each checked by SHA-256."""

import hashlib
import io
import os
import sys
import tempfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from nuseg.data.sets.cache import cache_folder, filling_cache
from nuseg.errors import NusegError
from nuseg.support.atomic import write_bytes

TIMEOUT_SECONDS = 15
_CONNECTIONS = 8
_ATTEMPTS = 2


@dataclass(frozen=True)
class RemoteFile:
    """`path` is the same below the cache and below a mirror folder. `urls` are tried in order."""

    path: str
    sha256: str
    urls: tuple[str, ...]


@dataclass(frozen=True)
class Download:
    """`archive` is a zip of the files, whose members lack the first folder of each path."""

    name: str
    files: tuple[RemoteFile, ...]
    archive: RemoteFile | None = None


def obtain(download: Download) -> Path:
    """The cache, once it holds every file: from the mirror folder, the archive or its addresses."""
    cache = cache_folder()
    if not _missing(download):
        return cache
    with filling_cache(download.name):
        network = _Network()
        for source in (_from_mirror, _from_archive, _from_addresses):
            if missing := _missing(download):
                source(download, missing, network)
        if missing := _missing(download):
            raise NusegError(_advice(download, missing, network))
    return cache


@dataclass
class _Network:
    """Remembers what failed, and gives up on a host that does not answer."""

    failures: dict[str, str] = field(default_factory=dict)
    silent_hosts: set[str] = field(default_factory=set)
    live_hosts: set[str] = field(default_factory=set)

    def get(self, file: RemoteFile) -> bytes | None:
        import pooch
        import requests

        pooch.get_logger().setLevel("WARNING")
        for url in file.urls:
            host = url.split("/")[2]
            for _ in range(_ATTEMPTS):
                if host in self.silent_hosts:
                    break
                try:
                    with tempfile.TemporaryDirectory() as folder:
                        downloader = pooch.HTTPDownloader(timeout=TIMEOUT_SECONDS)
                        saved = pooch.retrieve(url, file.sha256, "file", folder, None, downloader)
                        self.live_hosts.add(host)
                        return Path(saved).read_bytes()
                except (requests.ConnectionError, requests.Timeout):
                    self.failures[host] = f"{host} did not answer"
                    # A host that has served files gets one more chance.
                    if host not in self.live_hosts:
                        self.silent_hosts.add(host)
                    self.live_hosts.discard(host)
                except requests.HTTPError as error:
                    self.failures[host] = str(error)
                    break
                except requests.RequestException:
                    self.failures[host] = f"the connection was cut while reading {url}"
                except ValueError:
                    self.failures[host] = f"{url} has the wrong SHA-256 checksum"
                    break
        return None


def _mirror() -> Path | None:
    named = os.environ.get("NUSEG_DATA_MIRROR")
    return Path(named).expanduser() if named else None


def _missing(download: Download) -> list[RemoteFile]:
    return [file for file in download.files if _content(cache_folder(), file) is None]


def _content(folder: Path | None, file: RemoteFile) -> bytes | None:
    """The file's bytes, if `folder` holds it intact."""
    if folder is None or not os.access(folder / file.path, os.R_OK):
        return None
    content = (folder / file.path).read_bytes()
    return content if _is_intact(content, file) else None


def _is_intact(content: bytes, file: RemoteFile) -> bool:
    return hashlib.sha256(content).hexdigest() == file.sha256


def _store(file: RemoteFile, content: bytes | None) -> None:
    if content is not None:
        write_bytes(cache_folder() / file.path, content)


def _from_mirror(download: Download, missing: list[RemoteFile], network: _Network) -> None:
    mirror = _mirror()
    for file in missing if mirror else ():
        content = _content(mirror, file)
        _store(file, content)
        if mirror and content is None:
            cause = (
                "has the wrong SHA-256 checksum" if (mirror / file.path).exists() else "is absent"
            )
            network.failures.setdefault(cause, f"{mirror / file.path} {cause}")


def _from_archive(download: Download, missing: list[RemoteFile], network: _Network) -> None:
    if (archive := download.archive) is None:
        return
    content = _content(_mirror(), archive) or _content(cache_folder(), archive)
    if content is None:
        print(f"Downloading {download.name} from {archive.urls[0]}", file=sys.stderr)
        content = network.get(archive)
    if content is None:
        return
    with zipfile.ZipFile(io.BytesIO(content)) as packed:
        members = set(packed.namelist())
        for file in missing:
            member = "/".join(PurePosixPath(file.path).parts[1:])
            if member in members and _is_intact(unpacked := packed.read(member), file):
                _store(file, unpacked)


def _from_addresses(download: Download, missing: list[RemoteFile], network: _Network) -> None:
    print(
        f"Downloading {len(missing)} files of {download.name} to {cache_folder()}", file=sys.stderr
    )
    pool = ThreadPoolExecutor(_CONNECTIONS)
    try:
        for file, content in zip(missing, pool.map(network.get, missing), strict=True):
            _store(file, content)
    finally:
        pool.shutdown(cancel_futures=True)


def _advice(download: Download, missing: list[RemoteFile], network: _Network) -> str:
    cache = cache_folder()
    listing = cache / f"{download.name}-missing.tsv"
    rows = [f"{file.urls[0]}\t{cache / file.path}\n" for file in missing]
    write_bytes(listing, "".join(rows).encode())
    archive = download.archive
    lines = [
        f"Could not get {len(missing)} of the {len(download.files)} files of '{download.name}': "
        f"{'; '.join(network.failures.values())}.",
        "Run again once the network is back, or do one of these:",
        *([f"- Save {archive.urls[0]} as {cache / archive.path}."] if archive else []),
        f"- Save each address in {listing} at the path beside it. The first is "
        f"{missing[0].urls[0]}, to be saved as {cache / missing[0].path}.",
        f"- Run `nuseg check {download.name}` on a machine that is online, copy its cache folder "
        "here, and set NUSEG_DATA_MIRROR to the copy.",
    ]
    return "\n".join(lines)
