import hashlib
import io
import socket
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
import requests

from nuseg.data.sets import downloads
from nuseg.data.sets.downloads import Download, RemoteFile, obtain
from nuseg.errors import NusegError

FILES = {f"slides/{number}.png": f"pixels of {number}".encode() * 50 for number in range(3)}


class Handler(BaseHTTPRequestHandler):
    """The first folder of a path says how to behave."""

    def do_GET(self):
        self.server.asked.append(self.path)
        _, behaviour, name = self.path.split("/", 2)
        if behaviour == "absent":
            return self.send_error(404)
        content = self.server.files[name]
        self.send_response(200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        if behaviour == "cut" or (behaviour == "flaky" and self.server.asked.count(self.path) == 1):
            content = content[:100]
        self.wfile.write(content[::-1] if behaviour == "wrong" else content)

    def log_message(self, *_):
        pass


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("NUSEG_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("NUSEG_DATA_MIRROR", raising=False)
    return tmp_path / "cache"


@pytest.fixture
def server(cache):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.files, running.asked = dict(FILES), []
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


def remote(name, content, *bases):
    urls = tuple(f"{base}/{name}" for base in bases)
    return RemoteFile(f"set/{name}", hashlib.sha256(content).hexdigest(), urls)


def download(*bases, archive=None, files=FILES):
    return Download("set", tuple(remote(*file, *bases) for file in files.items()), archive)


def held(cache):
    return {f"slides/{path.name}": path.read_bytes() for path in cache.glob("set/slides/*")}


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def test_files_are_downloaded_once(server, cache):
    for _ in range(2):
        assert obtain(download(f"{server.url}/good")) == cache
    assert held(cache) == FILES
    assert len(server.asked) == 3


def test_concurrent_jobs_share_one_download(server, cache):
    with ThreadPoolExecutor(4) as jobs:
        seen = list(jobs.map(lambda _: held(obtain(download(f"{server.url}/good"))), range(4)))
    assert seen == [FILES] * 4
    assert len(server.asked) == 3


@pytest.mark.parametrize("fault", ["absent", "wrong", "cut"])
def test_the_next_address_is_tried_after_a_fault(server, cache, fault):
    obtain(download(f"{server.url}/{fault}", f"{server.url}/good"))
    assert held(cache) == FILES


def test_the_next_address_is_tried_after_a_host_that_is_down(server, cache, unanswered):
    obtain(download(unanswered[1], f"{server.url}/good"))
    assert held(cache) == FILES


def test_a_connection_cut_once_is_tried_again(server, cache):
    obtain(download(f"{server.url}/flaky"))
    assert held(cache) == FILES


@pytest.mark.parametrize(
    ("fault", "cause"), [("absent", "404"), ("wrong", "wrong SHA-256"), ("cut", "was cut")]
)
def test_a_failed_download_names_the_cause_and_keeps_nothing(server, cache, fault, cause):
    with pytest.raises(NusegError, match=cause):
        obtain(download(f"{server.url}/{fault}"))
    assert held(cache) == {}


def test_a_damaged_file_in_the_cache_is_replaced(server, cache):
    obtain(download(f"{server.url}/good"))
    (cache / "set/slides/1.png").write_bytes(b"rot")
    obtain(download(f"{server.url}/good"))
    assert held(cache) == FILES
    assert server.asked[3:] == ["/good/slides/1.png"]


def test_the_mirror_folder_comes_first_and_is_checked_too(server, cache, tmp_path, monkeypatch):
    monkeypatch.setenv("NUSEG_DATA_MIRROR", str(tmp_path / "mirror"))
    (tmp_path / "mirror/set/slides").mkdir(parents=True)
    for name, content in {**FILES, "slides/2.png": b"other tissue"}.items():
        (tmp_path / "mirror/set" / name).write_bytes(content)
    obtain(download(f"{server.url}/good"))
    assert held(cache) == FILES
    assert server.asked == ["/good/slides/2.png"]


def test_only_files_that_differ_in_the_archive_come_from_elsewhere(server, cache):
    content = zipped({**FILES, "slides/0.png": b"corrected", "__MACOSX/slides/._1.png": b"x"})
    server.files["all.zip"] = content
    obtain(download(f"{server.url}/good", archive=remote("all.zip", content, f"{server.url}/good")))
    assert held(cache) == FILES
    assert server.asked == ["/good/all.zip", "/good/slides/0.png"]


def test_an_archive_with_the_wrong_checksum_is_passed_over(server, cache):
    server.files["all.zip"] = content = zipped(FILES)
    archive = remote("all.zip", content, f"{server.url}/wrong")
    obtain(download(f"{server.url}/good", archive=archive))
    assert held(cache) == FILES


def test_offline_the_message_says_what_to_get_and_following_it_works(cache, unanswered):
    url = unanswered[1]
    wanted = download(url, archive=remote("all.zip", zipped(FILES), url))
    with pytest.raises(NusegError) as raised:
        obtain(wanted)
    for advice in (f"{url}/all.zip as {cache}/set/all.zip", "set-missing.tsv", "NUSEG_DATA_MIRROR"):
        assert advice in str(raised.value)
    for line in (cache / "set-missing.tsv").read_text().splitlines():
        address, path = line.split("\t")
        (cache / path).parent.mkdir(parents=True, exist_ok=True)
        (cache / path).write_bytes(FILES[address.removeprefix(f"{url}/")])
    assert held(obtain(wanted)) == FILES


def test_an_archive_saved_by_hand_is_unpacked(cache, unanswered):
    content = zipped(FILES)
    (cache / "set").mkdir(parents=True)
    (cache / "set/all.zip").write_bytes(content)
    obtain(download(unanswered[1], archive=remote("all.zip", content, unanswered[1])))
    assert held(cache) == FILES


def test_a_silent_host_is_not_waited_for_once_per_file(cache, unanswered, monkeypatch):
    unanswered[0].listen()
    monkeypatch.setattr(downloads, "TIMEOUT_SECONDS", 0.05)
    calls, get = [], requests.get
    monkeypatch.setattr(requests, "get", lambda url, **more: calls.append(url) or get(url, **more))
    with pytest.raises(NusegError, match=r"200 of the 200 files.*did not answer"):
        obtain(download(unanswered[1], files={f"{number}": b"" for number in range(200)}))
    assert 0 < len(calls) <= 8


def test_a_cache_that_cannot_be_written_names_the_variable(server, cache):
    cache.touch()
    with pytest.raises(NusegError, match="Set NUSEG_CACHE"):
        obtain(download(f"{server.url}/good"))
