import hashlib
import io
import socket
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath
from types import SimpleNamespace
from urllib.parse import unquote

import pytest
import urllib3

from nuseg.data.sets import transfer
from nuseg.data.sets.downloads import Download, Part, Source
from nuseg.errors import NusegError


def drawn(count):
    return {f"my slides/{n:03}.png": f"pixels of {n}".encode() * 50 for n in range(count)}


FEW, MANY = drawn(3), drawn(88)


class Handler(BaseHTTPRequestHandler):
    """Plays the server's `faults` in turn. Then a path's first folder says how to behave."""

    def do_GET(self):
        self.server.asked.append(unquote(self.path))
        _, behaviour, name = unquote(self.path).split("/", 2)
        behaviour = self.server.faults.pop(0) if self.server.faults else behaviour
        if not self.headers["User-Agent"].startswith("nuseg/"):
            behaviour = "403"
        if name not in self.server.files:
            behaviour = "404"
        if behaviour == "dropped":
            return
        status, _, wait = behaviour.partition(" after ")
        content = b"" if status.isdigit() else self.server.files[name]
        self.send_response(int(status) if status.isdigit() else 200)
        self.send_header("Content-Length", str(len(content)))
        if wait:
            self.send_header("Retry-After", wait)
        self.end_headers()
        self.wfile.write({"cut": content[:100], "wrong": content[::-1]}.get(behaviour, content))

    def log_message(self, *_):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUSEG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("NUSEG_DATA_MIRROR", raising=False)
    return tmp_path / "cache"


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    """The pauses between attempts, which are recorded and not sat through."""
    seconds = []
    clock = SimpleNamespace(sleep=seconds.append, time=time.time)
    monkeypatch.setattr(urllib3.util.retry, "time", clock)
    return seconds


@pytest.fixture
def server(cache):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.files, running.asked, running.faults = dict(MANY), [], []
        running.url = f"http://127.0.0.1:{running.server_port}"
        threading.Thread(target=running.serve_forever, args=(0.01,), daemon=True).start()
        yield running
        running.shutdown()


@pytest.fixture
def unanswered():
    """A port of our own that refuses connections, or ignores them once it listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held, f"http://127.0.0.1:{held.getsockname()[1]}"


def parts(files):
    return [Part(PurePosixPath(n), hashlib.sha256(c).hexdigest()) for n, c in files.items()]


def obtain(*bases, files=FEW):
    return Download("set", parts(files), [Source(f"{b}/all.zip", b) for b in bases]).obtain()


def held(cache):
    return {f"my slides/{path.name}": path.read_bytes() for path in cache.glob("set/my slides/*")}


def zipped(files, root=""):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(root + name, content)
    return packed.getvalue()


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def test_files_are_downloaded_once(server, cache):
    for _ in range(2):
        assert obtain(f"{server.url}/good") == [cache / "set" / name for name in FEW]
    assert held(cache) == FEW
    assert len(server.asked) == 3


def test_concurrent_jobs_share_one_download(server, cache):
    with ThreadPoolExecutor(4) as jobs:
        seen = list(jobs.map(lambda _: obtain(f"{server.url}/good") and held(cache), range(4)))
    assert seen == [FEW] * 4
    assert len(server.asked) == 3


def test_many_files_take_one_request_and_the_archive_is_not_kept(server, cache):
    server.files["all.zip"] = zipped(MANY, "repository-0123abc/")
    obtain(f"{server.url}/good", files=MANY)
    assert held(cache) == MANY
    assert server.asked == ["/good/all.zip"]
    assert not list(cache.rglob("*.zip"))


def test_only_files_that_differ_in_the_archive_come_singly(server, cache):
    changed = {"my slides/000.png": b"corrected", "__MACOSX/my slides/._001.png": b"x"}
    server.files["all.zip"] = zipped(MANY | changed)
    obtain(f"{server.url}/good", files=MANY)
    assert held(cache) == MANY
    assert server.asked == ["/good/all.zip", "/good/my slides/000.png"]


@pytest.mark.parametrize("archive", [{}, {"all.zip": b"<html>Please sign in</html>"}])
def test_without_a_usable_archive_the_files_come_singly(server, cache, archive):
    server.files |= archive
    obtain(f"{server.url}/good", files=drawn(12))
    assert held(cache) == drawn(12)


def test_a_source_is_asked_only_for_what_it_holds_under_its_own_names(server, cache):
    server.files = {"data/labels/a.png": b"mask", "sets/tiles/a.tif": b"image"}
    base = f"{server.url}/good"
    sources = [
        Source("", base, "sets", only="til*"),
        Source("", base, "data/labels", into="masks"),
    ]
    files = Download("set", parts({"masks/a.png": b"mask", "tiles/a.tif": b"image"}), sources)
    assert [file.read_bytes() for file in files.obtain()] == [b"mask", b"image"]
    assert len(server.asked) == 2


def test_one_checksum_covers_every_file_of_a_pattern(server, cache):
    pattern = parts({"my slides/*.png": b"".join(FEW.values())})
    lacking = dict(list(FEW.items())[1:])
    litter = {"my slides/Thumbs.db": b"x", "my slides/._000.png": b"x"}
    server.files |= {"lacking.zip": zipped(lacking), "all.zip": zipped(FEW | litter)}
    sources = [Source(f"{server.url}/good/{name}.zip") for name in ("lacking", "all")]
    with pytest.raises(NusegError, match=r"lacking.zip has no intact my slides/\*.png"):
        Download("set", pattern, sources[:1]).obtain()
    assert len(Download("set", pattern, sources).obtain()) == 3
    assert held(cache) == FEW

    (cache / "set/my slides/001.png").unlink()
    Download("set", pattern, sources).obtain()
    assert held(cache) == FEW

    (cache / "set/my slides/mine.png").write_bytes(b"my own")
    with pytest.raises(NusegError, match=r"mine\.png is no part of 'set'"):
        Download("set", pattern, sources).obtain()
    assert (cache / "set/my slides/mine.png").exists()


@pytest.mark.parametrize("fault", ["404", "wrong", "cut", "dropped", "503"])
def test_the_next_source_is_tried_after_a_lasting_fault(server, cache, fault):
    obtain(f"{server.url}/{fault}", f"{server.url}/good")
    assert held(cache) == FEW


def test_the_next_source_is_tried_after_a_host_that_is_down(server, cache, unanswered):
    obtain(unanswered[1], f"{server.url}/good")
    assert held(cache) == FEW


@pytest.mark.parametrize("files", [FEW, MANY], ids=["singly", "archive"])
@pytest.mark.parametrize("fault", ["429", "503", "502", "dropped", "cut"])
def test_a_passing_fault_is_tried_again(server, cache, fault, files):
    server.files["all.zip"], server.faults = zipped(MANY), [fault, fault]
    obtain(f"{server.url}/good", files=files)
    assert held(cache) == files
    assert len(set(server.asked[:3])) == 1


def test_retry_after_is_honoured_in_seconds_and_as_a_date(server, cache, waits, capsys):
    server.faults = ["429 after 60", f"503 after {formatdate(time.time() + 200, usegmt=True)}"]
    obtain(f"{server.url}/good")
    assert held(cache) == FEW
    assert waits == [60, pytest.approx(200, abs=30)]
    assert "asks to wait 60 seconds" in capsys.readouterr().err


def test_a_wait_of_an_hour_is_reported_and_the_server_left_alone(server, cache, waits):
    with pytest.raises(NusegError, match="asks to wait 3600 seconds"):
        obtain(f"{server.url}/429 after 3600")
    assert (waits, len(server.asked)) == ([], 1)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [("404", "404"), ("429", "429"), ("wrong", "wrong SHA-256"), ("cut", "was cut")],
)
def test_a_failed_download_names_the_cause_and_keeps_nothing(server, cache, fault, cause):
    with pytest.raises(NusegError, match=cause):
        obtain(f"{server.url}/{fault}")
    assert held(cache) == {}


def test_a_damaged_file_in_the_cache_is_replaced(server, cache):
    obtain(f"{server.url}/good")
    (cache / "set/my slides/001.png").write_bytes(b"rot")
    obtain(f"{server.url}/good")
    assert held(cache) == FEW
    assert server.asked[3:] == ["/good/my slides/001.png"]


@pytest.mark.parametrize("outer", ["", "clone/dataset"])
def test_the_mirror_comes_first_and_is_checked_too(server, cache, tmp_path, monkeypatch, outer):
    monkeypatch.setenv("NUSEG_DATA_MIRROR", str(tmp_path / "mirror"))
    write(tmp_path / "mirror/set" / outer, FEW | {"my slides/002.png": b"other tissue"})
    obtain(f"{server.url}/good")
    assert held(cache) == FEW
    assert server.asked == ["/good/my slides/002.png"]


def test_offline_the_message_says_what_to_get_and_following_it_works(cache, unanswered, waits):
    url = unanswered[1]
    with pytest.raises(NusegError) as raised:
        obtain(url, files=MANY)
    assert waits == []
    for advice in (f"{url}/all.zip as {cache}/set/all.zip", "set-missing.tsv", "NUSEG_DATA_MIRROR"):
        assert advice in str(raised.value)
    for line in (cache / "set-missing.tsv").read_text().splitlines():
        address, path = line.split("\t")
        write(cache, {path: MANY[unquote(address.removeprefix(f"{url}/"))]})
    obtain(url, files=MANY)
    assert held(cache) == MANY


def test_an_archive_saved_by_hand_is_unpacked_and_kept(cache, unanswered):
    write(cache, {"set/all.zip": zipped(FEW)})
    obtain(unanswered[1])
    assert held(cache) == FEW
    assert (cache / "set/all.zip").exists()


def test_a_silent_host_is_not_waited_for_once_per_file(cache, unanswered, monkeypatch):
    unanswered[0].listen(100)
    monkeypatch.setattr(transfer, "READ_SECONDS", 0.02)
    calls, save = [], transfer.save
    monkeypatch.setattr(transfer, "save", lambda *given: calls.append(given) or save(*given))
    with pytest.raises(NusegError, match="did not answer"):
        obtain(unanswered[1], files=MANY)
    assert len(calls) == 2


def test_a_cache_that_cannot_be_written_names_the_variable(server, cache):
    cache.touch()
    with pytest.raises(NusegError, match="Set NUSEG_CACHE"):
        obtain(f"{server.url}/good")
