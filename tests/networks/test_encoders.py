"""The real Hugging Face client and its cache, against a hub on this machine."""

import hashlib
import threading
from functools import partial
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import huggingface_hub
import pytest
import torch
from safetensors.torch import save

from nuseg.errors import NusegError
from nuseg.networks.backbones import build_segmenter
from nuseg.networks.encoders import encoder_weights

ENCODER = "convnext_atto.d2_in1k"
WEIGHTS = save({"weight": torch.arange(1.0, 500.0)})
DAMAGED = {"cut": WEIGHTS[:900], "zeroed": WEIGHTS[:900].ljust(len(WEIGHTS), b"\0")}


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200 if self.server.content else 403)
        self.send_header("X-Repo-Commit", "a" * 40)
        self.send_header("ETag", f'"{hashlib.sha256(WEIGHTS).hexdigest()}"')
        self.send_header("Content-Length", str(len(self.server.content)))
        self.end_headers()

    def do_GET(self):
        self.server.downloads += 1
        self.do_HEAD()
        self.wfile.write(self.server.content)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.content, server.downloads = WEIGHTS, 0
        endpoint = f"http://127.0.0.1:{server.server_port}"
        download = partial(huggingface_hub.hf_hub_download, endpoint=endpoint, token=False)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_ETAG_TIMEOUT", 10)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        huggingface_hub.close_session()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        huggingface_hub.close_session()
        server.shutdown()


def test_intact_weights_are_downloaded_once(hub):
    assert [encoder_weights(ENCODER).read_bytes() for _ in range(2)] == [WEIGHTS] * 2
    assert hub.downloads == 1


@pytest.mark.parametrize("link_deleted", [False, True])
@pytest.mark.parametrize("damage", DAMAGED)
def test_a_damaged_blob_is_replaced(hub, damage, link_deleted):
    link = encoder_weights(ENCODER)
    link.resolve().write_bytes(DAMAGED[damage])
    if link_deleted:
        link.unlink()
    assert encoder_weights(ENCODER).read_bytes() == WEIGHTS


def test_a_copy_of_the_cache_without_links_is_checked_too(hub):
    file = encoder_weights(ENCODER)
    file.unlink()
    file.write_bytes(DAMAGED["cut"])
    assert encoder_weights(ENCODER).read_bytes() == WEIGHTS


@pytest.mark.parametrize(
    "backbone", [{"architecture": "light_unet"}, {"architecture": "smp", "model": "unet"}]
)
def test_without_the_hub_damaged_weights_stop_the_run_and_the_blob_is_named(hub, backbone):
    blob = encoder_weights(ENCODER).resolve()
    blob.write_bytes(DAMAGED["zeroed"])
    hub.content = b""
    with pytest.raises(NusegError, match=f"{ENCODER}' are damaged in {blob}"):
        build_segmenter(backbone | {"encoder": ENCODER})


def test_weights_that_arrive_damaged_are_refused(hub):
    hub.content = DAMAGED["zeroed"]
    with pytest.raises(NusegError, match="arrived damaged"):
        encoder_weights(ENCODER)
