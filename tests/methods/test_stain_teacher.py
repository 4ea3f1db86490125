import torch

from nuseg.data.histology import STAINS
from nuseg.methods.colour import StainJitter


def test_jitter_is_nothing_at_no_strength_and_keeps_a_stain_near_its_hue():
    torch.manual_seed(0)
    haematoxylin = torch.tensor(STAINS[0])
    rgb = (-haematoxylin).exp().view(1, 3, 1, 1).expand(200, 3, 2, 2)
    torch.testing.assert_close(StainJitter()(rgb, 0.0), rgb)
    jittered = -StainJitter()(rgb, 0.3)[..., 0, 0].log()
    assert torch.cosine_similarity(jittered, haematoxylin[None]).min() > 0.9
    assert jittered.norm(dim=1).std() > 0.15
