"""A model's network as one ONNX graph for images of any size, checked against torch."""

import contextlib
import io
import json
import logging
import os
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from unittest.mock import patch

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

import nuseg
from nuseg.errors import NusegError
from nuseg.models.description import Description
from nuseg.models.model import Model

OPSET = 18
INPUT, OUTPUT = "image", "maps"
# Of outputs that are about as large as logits. float32 rounding stays well below it.
TOLERANCE = 1e-3
# Count, height and width. A trace can fix a size unnoticed, so these are unlike the traced one.
_CHECKED_SHAPES = ((1, 7, 5), (3, 64, 64), (1, 203, 331))


@dataclass(frozen=True)
class Graph:
    content: bytes
    model: Model
    description: Description

    def expected(self, image: np.ndarray) -> np.ndarray:
        """What torch gives for the graph's input."""
        with _in_float32():
            return self.model.logits(image.transpose(0, 2, 3, 1).astype(np.uint8)).numpy()


class _Network(nn.Module):
    """Pads whatever the size, since a trace would keep only one side of the segmenter's `if`."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.segmenter, self.standardise = model.networks.segmenter, model.standardise

    def forward(self, image: Tensor) -> Tensor:
        height, width = image.shape[2:]
        stride = self.segmenter.stride
        tall, wide = ((side + stride - 1) // stride * stride for side in (height, width))
        padded = F.pad(image, (0, wide - width, 0, tall - height), mode="replicate")
        logits = self.segmenter(self.standardise(padded / 255)).logits
        return logits.narrow(2, 0, height).narrow(3, 0, width)


def to_onnx(model: Model, description: Description, name: str) -> Graph:
    """`name` is the model's in messages."""
    from onnx import helper

    advice = "Use `nuseg predict`, or train with another backbone."
    sizes = {0: "batch", 2: "height", 3: "width"}
    example = torch.zeros(2, 3, 5 * model.stride + 3, 7 * model.stride + 5)
    try:
        with _in_float32(), _quietly():
            program = torch.onnx.export(
                _Network(model).eval(),
                (example,),
                input_names=[INPUT],
                output_names=[OUTPUT],
                dynamic_shapes=[sizes],
                opset_version=OPSET,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        cause = str(error.__cause__ or error).partition("\n")[0]
        raise NusegError(f"The network of {name} has no ONNX form ({cause}). {advice}") from error
    assert program is not None
    proto = program.model_proto
    for node in proto.graph.node:
        # Stack traces, which hold the paths of this machine.
        del node.metadata_props[:]
    facts = {"channels": model.head.outputs, **description.model_dump(mode="json")}
    helper.set_model_props(proto, {"nuseg": json.dumps(facts), "nuseg_version": nuseg.__version__})

    graph = Graph(proto.SerializeToString(), model, description)
    if shape := _disagreement(graph):
        raise NusegError(
            f"In ONNX, the network of {name} gives other outputs than in torch for an image of "
            f"{shape[2]} x {shape[1]} pixels, so it was not exported. {advice}"
        )
    return graph


def _disagreement(graph: Graph) -> tuple[int, ...] | None:
    """The first shape of input, if any, for which ONNX Runtime fails or differs from torch."""
    # Its official builds would report to their maker.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    session = onnxruntime.InferenceSession(graph.content, providers=["CPUExecutionProvider"])
    for shape in _CHECKED_SHAPES:
        pixels = np.random.default_rng(0).integers(256, size=(shape[0], 3, *shape[1:]))
        expected = graph.expected(pixels)
        try:
            (found,) = session.run(None, {INPUT: pixels.astype(np.float32)})
        except Exception:  # ONNX Runtime's errors share no other base.
            return shape
        if found.shape != expected.shape or not np.allclose(found, expected, TOLERANCE, TOLERANCE):
            return shape
    return None


def _in_float32() -> contextlib.AbstractContextManager[object]:
    return patch.dict(os.environ, NUSEG_PRECISION="float32")


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    """The exporter reports on its own workings, which a user can do nothing about."""
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stderr(io.StringIO()):
            yield
    finally:
        logging.disable(before)
