"""ImageNet encoders from timm."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn

from nuseg.errors import NusegError


def encoder_weights(name: str) -> Path:
    """The weights' file, downloaded unless the Hugging Face cache holds it intact."""
    import huggingface_hub
    import timm

    known = None
    with suppress(RuntimeError):
        known = timm.get_pretrained_cfg(name)
    if known is None:
        raise NusegError(
            f"timm has no pretrained encoder '{name}'. timm.list_pretrained() gives the names."
        )
    repository = known.hf_hub_id or f"timm/{name}"
    cached = huggingface_hub.try_to_load_from_cache(repository, "model.safetensors")
    if isinstance(cached, str) and _is_intact(Path(cached)):
        return Path(cached)
    state = f"are damaged in {Path(cached).resolve()}" if isinstance(cached, str) else "are absent"
    try:
        # The cached file is a link. Unless forced, the hub would link the same blob again.
        file = huggingface_hub.hf_hub_download(repository, "model.safetensors", force_download=True)
    except Exception as error:  # The hub's client raises many unrelated types.
        raise NusegError(
            f"The weights of encoder '{name}' {state}, and cannot be downloaded from "
            f"huggingface.co/{repository}: {error.__cause__ or error}. Run this once with a "
            "network, or copy the Hugging Face cache (~/.cache/huggingface, or $HF_HOME) from a "
            "machine that has."
        ) from error
    if not _is_intact(Path(file)):
        raise NusegError(
            f"The weights of encoder '{name}' arrived damaged in {Path(file).resolve()}. "
            "Check the disk's free space and any proxy, then run again."
        )
    return Path(file)


def _is_intact(file: Path) -> bool:
    """The cache names a large file's blob by its SHA-256. Of any other, only the layout tells."""
    blob = file.readlink().name if file.is_symlink() else ""
    if re.fullmatch("[0-9a-f]{64}", blob):
        with file.open("rb") as content:
            return hashlib.file_digest(content, "sha256").hexdigest() == blob
    with suppress(SafetensorError), safe_open(file, "pt"):
        return True
    return False


class Encoder(nn.Module):
    """The stages of a timm model down to `max_stride`. `forward` gives their maps, finest first.

    `last_blocks` shortens the deepest stage. BatchNorm statistics stay fixed, since on a few small
    crops they would be mostly noise. So do pretrained depthwise kernels: on a CPU their gradient is
    a third of a step, and learning them gains nothing measurable.
    """

    def __init__(
        self,
        name: str,
        max_stride: int = 16,
        pretrained: bool = True,
        last_blocks: int | None = None,
    ) -> None:
        super().__init__()
        import timm
        from timm.layers import freeze_batch_norm_2d

        from nuseg.networks.streamlining import streamline

        if not timm.is_model(name):
            raise NusegError(f"timm has no encoder '{name}'. timm.list_models() gives the names.")
        with torch.device("meta"):
            model: Any = timm.create_model(name, features_only=True)
        strides = model.feature_info.reduction()
        stages = [index for index, stride in enumerate(strides) if 1 < stride <= max_stride]
        file = encoder_weights(name) if pretrained else None
        model = timm.create_model(
            name,
            features_only=True,
            out_indices=stages,
            pretrained=pretrained,
            pretrained_cfg_overlay={"file": str(file)} if file else None,
        )
        self.strides: list[int] = model.feature_info.reduction()
        self.channels: list[int] = model.feature_info.channels()
        if last_blocks is not None:
            stage = list(model.children())[-1]
            if not isinstance(getattr(stage, "blocks", None), nn.Sequential):
                raise NusegError(f"Encoder '{name}' cannot be shortened. Leave out `last_blocks`.")
            stage.blocks = stage.blocks[:last_blocks]
        for layer in model.modules():
            if (
                pretrained
                and isinstance(layer, nn.Conv2d)
                and 1 < layer.groups == layer.in_channels
            ):
                layer.requires_grad_(False)
        streamline(model)
        self.model = freeze_batch_norm_2d(model)

    def forward(self, image: Tensor) -> list[Tensor]:
        return self.model(image)
