"""Named tensors on disk, as safetensors: nothing here is ever unpickled."""

from pathlib import Path

import safetensors.torch
from safetensors import SafetensorError
from torch import Tensor

from nuseg.errors import NusegError
from nuseg.support.atomic import write_bytes


def write_tensors(path: Path, tensors: dict[str, Tensor]) -> None:
    plain = {name: tensor.detach().cpu().contiguous().clone() for name, tensor in tensors.items()}
    write_bytes(path, safetensors.torch.save(plain))


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return safetensors.torch.load(path.read_bytes())
    except (OSError, SafetensorError) as error:
        raise NusegError(f"{path} is missing, cut short or damaged ({error}).") from error
