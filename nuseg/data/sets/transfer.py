"""Saving one address to a file: patient with a busy server, and quick to fail when offline."""

import shutil
import sys
from pathlib import Path
from urllib.parse import urlsplit

import pooch
import requests
import urllib3
from requests.adapters import HTTPAdapter
from urllib3.util import Retry

import nuseg

CONNECT_SECONDS = 5
READ_SECONDS = 15
BACKOFF_SECONDS = 2.0
LONGEST_WAIT_SECONDS = 300
_ATTEMPTS_AT_A_BODY = 3


class TransferError(Exception):
    """This address gave no intact file. The message says why."""


class WrongFileError(TransferError):
    """The server works, so its other files are still worth asking for."""


def save(url: str, path: Path, sha256: str | None = None) -> None:
    """Download `url` to `path`, which appears only once it is whole and has that checksum."""
    pooch.get_logger().setLevel("WARNING")
    try:
        pooch.retrieve(url, sha256, path.name, path.parent, downloader=_stream)
    except requests.HTTPError as error:
        absent = error.response is not None and error.response.status_code == 404
        raise (WrongFileError if absent else TransferError)(str(error)) from error
    except requests.RequestException as error:
        raise TransferError(f"{urlsplit(url).netloc} did not answer") from error
    except ValueError as error:
        raise WrongFileError(f"{url} has the wrong SHA-256 checksum") from error


class _AnnouncedRetry(Retry):
    """Says why nothing is happening, and declines a wait that nobody would sit through."""

    def sleep_for_retry(self, response: urllib3.BaseHTTPResponse) -> bool:
        seconds = round(self.get_retry_after(response) or 0)
        request = f"asks to wait {seconds} seconds (HTTP {response.status})"
        if seconds > LONGEST_WAIT_SECONDS:
            raise TransferError(f"the server {request}")
        if seconds:
            print(f"The server {request}.", file=sys.stderr)
        return super().sleep_for_retry(response)


def _stream(url: str, output_file: str, _: object, check_only: bool = False) -> None:
    """A downloader for pooch, whose own takes no `Retry`."""
    retry = _AnnouncedRetry(
        total=None,
        connect=1,
        read=2,
        other=1,
        status=5,
        status_forcelist=(429, 500, 502, 503, 504),
        backoff_factor=BACKOFF_SECONDS,
        raise_on_status=False,
    )
    with requests.Session() as session:
        # Zenodo has answered the default user agent of requests with 403.
        session.headers["User-Agent"] = f"nuseg/{nuseg.__version__}"
        for scheme in ("https://", "http://"):
            session.mount(scheme, HTTPAdapter(max_retries=retry))
        # Retry covers a request only as far as the headers of its answer.
        for _ in range(_ATTEMPTS_AT_A_BODY):
            with session.get(url, stream=True, timeout=(CONNECT_SECONDS, READ_SECONDS)) as answer:
                answer.raise_for_status()
                answer.raw.decode_content = True
                try:
                    with Path(output_file).open("wb") as file:
                        return shutil.copyfileobj(answer.raw, file)
                except urllib3.exceptions.HTTPError:
                    continue
    raise TransferError(f"the connection was cut while reading {url}")
