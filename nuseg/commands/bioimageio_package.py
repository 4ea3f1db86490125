"""An ONNX graph as a bioimage.io package: its description, its page, and tensors to test it by."""

import hashlib
import io
import json
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import yaml
from imagecodecs import png_encode

import nuseg
from nuseg.commands.onnx_graph import INPUT, OPSET, OUTPUT, TOLERANCE, Graph
from nuseg.data.sets.demo import generate
from nuseg.heads.offsets import UNIT

FORMAT_VERSION = "0.5.12"
CHANNELS = {
    "nucleus": "A logit, above 0 inside a nucleus. Its sigmoid is the probability.",
    "core": "A logit, above 0 well inside a nucleus.",
    "down": f"Inside a nucleus, the way down to its centroid, in units of {UNIT} pixels.",
    "across": f"Inside a nucleus, the way right to its centroid, in units of {UNIT} pixels.",
}


def write_package(graph: Graph, name: str, file: Path) -> None:
    """The test image is generated tissue, so the package shows none of a user's."""
    stride, context = graph.model.stride, graph.model.context
    side = (2 * context // stride + 2) * stride
    tissue, _ = next(generate("demo_a"))
    tissue = np.pad(tissue, [(0, side), (0, side), (0, 0)], mode="symmetric")[:side, :side]
    image = tissue.transpose(2, 0, 1)[None].astype(np.float32)
    maps = graph.expected(image)
    found = np.repeat(np.where(maps[0, 0, ..., None] > 0, 255, 0).astype(np.uint8), 3, axis=2)
    files = {
        "model.onnx": graph.content,
        "README.md": _page(graph).encode(),
        "cover.png": bytes(png_encode(np.hstack([tissue, found]))),
        f"{INPUT}.npy": _npy(image),
        f"{OUTPUT}.npy": _npy(maps),
    }
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as package:
        package.writestr(
            "rdf.yaml", yaml.safe_dump(_fields(graph, name, side, files), sort_keys=False)
        )
        for member, content in files.items():
            package.writestr(member, content)


def _npy(array: np.ndarray) -> bytes:
    content = io.BytesIO()
    np.save(content, array)
    return content.getvalue()


def _fields(graph: Graph, name: str, side: int, files: dict[str, bytes]) -> dict[str, Any]:
    def checked(member: str) -> dict[str, Any]:
        return {"source": member, "sha256": hashlib.sha256(files[member]).hexdigest()}

    model = graph.model
    space = {"type": "space"} | ({"scale": model.mpp, "unit": "micrometer"} if model.mpp else {})
    return {
        "type": "model",
        "format_version": FORMAT_VERSION,
        "name": "nuseg " + re.sub(r"[^A-Za-z0-9_+() -]+", "_", name)[:50],
        "description": "Maps of cell nuclei. Numbering the nuclei is a further step.",
        "documentation": checked("README.md"),
        "covers": [checked("cover.png")],
        "license": _licence(graph.description.data),
        "cite": [{"text": "Haq, Ma and Huang, NuSegDA, 2023", "doi": "10.3389/fdata.2023.1108659"}],
        "tags": ["nuclei", "segmentation", "2d", "onnx"],
        "inputs": [
            {
                "id": INPUT,
                "description": "RGB from 0 to 255. The network normalises it.",
                "axes": [
                    {"type": "batch"},
                    {"type": "channel", "channel_names": ["red", "green", "blue"]},
                    *(
                        space | {"id": axis, "size": {"min": side, "step": model.stride}}
                        for axis in "yx"
                    ),
                ],
                "data": {"type": "float32", "range": [0, 255]},
                "test_tensor": checked(f"{INPUT}.npy"),
            }
        ],
        "outputs": [
            {
                "id": OUTPUT,
                "description": "Nuclei are where the first channel is above 0.",
                "axes": [
                    {"type": "batch"},
                    {"type": "channel", "channel_names": list(model.head.outputs)},
                    *(
                        space
                        | {"id": axis, "halo": model.context}
                        | {"size": {"tensor_id": INPUT, "axis_id": axis}}
                        for axis in "yx"
                    ),
                ],
                "test_tensor": checked(f"{OUTPUT}.npy"),
            }
        ],
        "weights": {"onnx": checked("model.onnx") | {"opset_version": OPSET}},
        "config": {
            "bioimageio": {
                "reproducibility_tolerance": [
                    {"relative_tolerance": TOLERANCE, "absolute_tolerance": TOLERANCE}
                ]
            }
        },
    }


def _licence(data: dict[str, Any]) -> str | None:
    """The strictest of the training data's. Data with no known licence leaves it to the owner."""
    stated = set(_licences(data))
    if "CC BY-NC-SA 4.0" in stated:
        return "CC-BY-NC-SA-4.0"
    return "CC-BY-4.0" if stated and stated <= {"CC0 1.0", "CC BY 4.0"} else None


def _licences(record: object) -> Iterator[str]:
    if isinstance(record, dict):
        yield from [record["licence"]] if "licence" in record else _licences([*record.values()])
    elif isinstance(record, list):
        for entry in record:
            yield from _licences(entry)


def _page(graph: Graph) -> str:
    mpp = graph.model.mpp
    scale = f"at {mpp:g} µm per pixel" if mpp else "at the scale of the training images"
    channels = "".join(f"- `{name}`: {CHANNELS[name]}\n" for name in graph.model.head.outputs)
    record = graph.description.model_dump(include={"method", "network", "steps", "data"})
    return (
        f"# Maps of cell nuclei\n\nExported by nuseg {nuseg.__version__}. The input is RGB from 0 "
        f"to 255, {scale}. The output has the input's size, and these channels:\n\n{channels}\n"
        "Numbering the nuclei is a further step, which `nuseg predict` does and this package does "
        "not. Thresholding alone leaves touching nuclei joined.\n\n"
        "# Validation\n\nThe test tensors are generated tissue and the original network's output "
        "for it. They show that the package runs as it should, and not that it suits your images. "
        "Compare it with some of your own outlines.\n\n"
        f"# Training\n\n```json\n{json.dumps(record, indent=2)}\n```\n"
    )
