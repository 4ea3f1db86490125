"""`export`: a model as an ONNX file or a bioimage.io package, for programs other than nuseg."""

import os
from importlib.util import find_spec
from pathlib import Path

from nuseg.commands.bioimageio_package import write_package
from nuseg.commands.onnx_graph import to_onnx
from nuseg.errors import NusegError
from nuseg.models.folder import PathLike, describe, load_model, model_folder
from nuseg.support.atomic import atomic_path

_LIBRARIES = ("onnx", "onnxscript", "onnxruntime")


def export(model: PathLike, out: PathLike, *, overwrite: bool = False) -> Path:
    """Write the network of `model`, a model's folder or "general", to `out`, and return that path.

    `out` ends in .onnx, or in .zip for bioimage.io. The network gives maps, from which numbering
    the nuclei is a further step. An existing file is replaced only with `overwrite`.
    """
    out, folder = Path(out).expanduser(), model_folder(model)
    description = describe(folder)
    _require_writable(out, overwrite)
    if description.method_predicts:
        raise NusegError(
            f"{model} cannot be exported: its method, {description.method}, predicts with code of "
            "its own, so the network alone would give other nuclei. Use `nuseg predict`, or train "
            "with another --method, such as the default."
        )
    if description.network.get("architecture") == "transunet":
        raise NusegError(
            f"{model} cannot be exported: TransUNet chooses its attention windows by the image's "
            "size, which a fixed graph cannot. Use `nuseg predict`, or train with another backbone."
        )
    if absent := [name for name in _LIBRARIES if not find_spec(name)]:
        raise NusegError(
            f"Writing {out} needs libraries that are not installed: {', '.join(absent)}. "
            "Install nuseg with its extra `export`: pip install '.[export]' in its checkout."
        )

    graph = to_onnx(load_model(folder, "cpu"), description, str(model))
    with atomic_path(out) as draft:
        if out.suffix.lower() == ".zip":
            write_package(graph, out.stem, draft)
        else:
            draft.write_bytes(graph.content)
    return out


def _require_writable(out: Path, overwrite: bool) -> None:
    if out.is_dir():
        raise NusegError(f"{out} is a folder. Give a file's name, such as {out / 'model.onnx'}.")
    if out.suffix.lower() not in (".onnx", ".zip"):
        raise NusegError(
            f"{out} names no known format. End the name in .onnx, or in .zip for bioimage.io."
        )
    if os.path.lexists(out) and not overwrite:
        raise NusegError(f"{out} exists. Choose another name, or add --overwrite to replace it.")
