"""Any architecture of segmentation-models-pytorch, on any timm encoder that it accepts."""

import segmentation_models_pytorch as smp
import timm
from timm.layers import freeze_batch_norm_2d
from torch import Tensor, nn

from nuseg.errors import NusegError, unknown_name
from nuseg.networks.encoders import encoder_weights
from nuseg.networks.segmenter import Segmenter

# DPT's encoder also hands its decoder class tokens, which are not maps.
MODELS = [name for name in smp.MODEL_ARCHITECTURES_MAPPING if name != "dpt"]


class SmpModel(Segmenter):
    """smp shows only its decoder's last map, so the encoder's deepest stands as the second-last."""

    stride = 32
    context = 128

    def __init__(self, model: str, encoder: str, outputs: int = 1, pretrained: bool = True) -> None:
        super().__init__()
        if model.lower() not in MODELS:
            raise unknown_name("smp model", model.lower(), MODELS)
        if not timm.is_model(encoder):
            raise NusegError(
                f"timm has no encoder '{encoder}'. timm.list_models() gives the names."
            )
        overlay = {"file": str(encoder_weights(encoder))} if pretrained else None
        try:
            self.model = smp.create_model(
                model,
                f"tu-{encoder}",
                encoder_weights=True if pretrained else None,
                classes=outputs,
                pretrained_cfg_overlay=overlay,
            )
        except Exception as error:  # smp, timm and safetensors each raise types of their own.
            raise NusegError(
                f"Cannot build smp's {model} on encoder '{encoder}': {error}. Choose another pair."
            ) from error
        self.model.encoder = freeze_batch_norm_2d(self.model.encoder)
        first = next(m for m in self.model.segmentation_head.modules() if isinstance(m, nn.Conv2d))
        self.bottleneck_channels = self.model.encoder.out_channels[-1]
        self.decoded_channels = (self.bottleneck_channels, first.in_channels)

    def encode(self, image: Tensor) -> list[Tensor]:
        return self.model.encoder(image)

    def decode(self, features: list[Tensor]) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        decoded = self.model.decoder(features)
        return self.model.segmentation_head(decoded), (features[-1], decoded)
