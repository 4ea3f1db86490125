"""From a backbone's entry in the config to the network."""

import math
from importlib import import_module
from inspect import signature
from typing import Any

from nuseg.errors import unknown_name
from nuseg.networks.segmenter import Segmenter

# Imported when named, since timm and smp take seconds to load.
ARCHITECTURES = {
    "unet": ("nuseg.networks.unet", "UNet"),
    "light_unet": ("nuseg.networks.light_unet", "LightUNet"),
    "fcn8s": ("nuseg.networks.fcn", "FCN8s"),
    "unetpp": ("nuseg.networks.unetpp", "UNetPlusPlus"),
    "transunet": ("nuseg.networks.transunet", "TransUNet"),
    "smp": ("nuseg.networks.smp_model", "SmpModel"),
}


def build_segmenter(
    backbone: dict[str, Any], outputs: int = 1, blank: bool = False, logits: int | None = None
) -> Segmenter:
    """`blank` skips any pretrained weights, for a network whose own are about to be loaded.

    The first `logits` of the outputs, by default all, start at the backbone's `prior`.
    """
    options = dict(backbone)
    name = options.pop("architecture")
    prior, mosaic = options.pop("prior", 0.5), options.pop("mosaic", False)
    if name not in ARCHITECTURES:
        raise unknown_name("architecture", name, ARCHITECTURES)
    module, class_name = ARCHITECTURES[name]
    architecture = getattr(import_module(module), class_name)
    accepted = signature(architecture).parameters.keys() - {"outputs"}
    for option in options.keys() - accepted:
        raise unknown_name(f"option of architecture {name}:", option, accepted)
    if blank and "pretrained" in accepted:
        options["pretrained"] = False
    segmenter = architecture(outputs=outputs, **options)
    # Untrained, it gives each pixel about the probability `prior`. From 0.5, the one-sided entropy
    # of NuSegUDA's Eq. 2 can outweigh the Dice loss and turn the whole image into nucleus.
    segmenter.logit_offset = math.log(prior / (1 - prior))
    segmenter.logit_outputs, segmenter.mosaic = logits, mosaic
    return segmenter
