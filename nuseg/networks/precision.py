"""Networks compute in bfloat16 where the hardware has it; everything between them is float32."""

import os
from functools import cache

import torch


@cache
def has_bfloat16(device_type: str) -> bool:
    if device_type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    # oneDNN also accepts bfloat16 on plain AVX-512, where it is emulated and slower than float32.
    return device_type == "cpu" and (
        torch.cpu._is_avx512_bf16_supported() or torch.cpu._is_amx_tile_supported()
    )


def precision(device: torch.device) -> str:
    reduced = os.environ.get("NUSEG_PRECISION") != "float32" and has_bfloat16(device.type)
    return "bfloat16" if reduced else "float32"


def reduced_precision(device: torch.device) -> torch.autocast:
    """The context for a network's layers."""
    # A cached cast would go stale in a replayed CUDA graph.
    return torch.autocast(
        device.type, torch.bfloat16, enabled=precision(device) == "bfloat16", cache_enabled=False
    )
