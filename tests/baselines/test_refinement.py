"""The test-time steps: SelfEnsemb's CRF and EndoUDA's search."""

import numpy as np
import pytest
import torch
from scipy.spatial.distance import cdist
from scipy.special import expit, softmax
from skimage.metrics import structural_similarity

from nuseg.models.model import inference_state, load_inference_state
from nuseg.networks.edge_vae import EdgeVAE, FeatureScaling, sobel


@pytest.mark.parametrize("size", [(9, 11), (2, 7)])
def test_crf_is_mean_field_with_explicit_kernel_matrices(module, size):
    logits, rgb = torch.randn(1, 1, *size), torch.rand(1, 3, *size)
    places, colours = np.array(list(np.ndindex(size))), rgb[0].flatten(1).T.numpy()
    distance, contrast = cdist(places, places), cdist(colours, colours)
    kernels = {
        2.0: np.exp(-(distance**2) / (2 * 3**2) - contrast**2 / (2 * 0.3**2)) * (distance <= 3),
        1.0: np.exp(-(distance**2) / (2 * 1.5**2)) * (distance <= 3),
    }
    coupling = sum(weight * k / k.sum(1, keepdims=True) for weight, k in kernels.items())
    np.fill_diagonal(coupling, 0)
    p = expit(logits.double().numpy().ravel())
    q = np.stack([1 - p, p], axis=1)
    unary, potts = -np.log(q), 1 - np.eye(2)
    for _ in range(4):
        q = softmax(-unary - coupling @ q @ potts, axis=1)
    refined = module("_crf").mean_field(logits, rgb, 2.0, 1.0, 0.3, radius=3, iterations=4)
    np.testing.assert_allclose(refined.sigmoid().ravel(), q[:, 1], atol=1e-5)


def test_crf_moves_an_outline_to_the_edge_of_colour(build, monkeypatch):
    rgb, logits = torch.full((1, 3, 32, 32), 0.9), torch.full((1, 1, 32, 32), -2.0)
    rgb[..., 8:24, 8:24], logits[..., 9:25, 9:25] = 0.3, 2.0
    method = build("selfensemb")
    monkeypatch.setattr(method, "predict", lambda *_: logits)
    assert torch.equal(method.refine(rgb, method.standardise_target) > 0, rgb[:, :1] < 0.5)


def test_structural_similarity_of_a_block_is_scikit_images(module, monkeypatch):
    similarity = module("_similarity")
    monkeypatch.setattr(similarity, "WINDOW", 7)  # scikit-image's windows are odd
    first = 2 * torch.rand(7, 7) - 1
    second = first / 2 + torch.rand(7, 7) / 2
    expected = structural_similarity(
        first.numpy(), second.numpy(), data_range=2, use_sample_covariance=False
    )
    found = similarity.structural_similarity(first[None, None], second[None, None])
    assert found.item() == pytest.approx(expected, rel=1e-4)


def test_correlation_is_pearsons_in_each_tile_however_small(module):
    first, second = torch.rand(2, 1, 1, 8, 13)
    expected = [
        np.corrcoef(first[..., part].ravel(), second[..., part].ravel())[0, 1]
        for part in (slice(8), slice(8, None))
    ]
    found = module("_similarity").correlation(first, second, 8)
    np.testing.assert_allclose(found.ravel(), expected, atol=1e-4)


def test_the_search_lowers_the_mismatch_and_leaves_the_networks_alone(build, batch, monkeypatch):
    method = build("endouda", tile=16, search_steps=10)
    rgb, standardise = batch.target.rgb, method.standardise_target
    drawn, segment = [], method.segment
    monkeypatch.setattr(method, "segment", lambda image: drawn.append(image) or segment(image))
    with torch.no_grad():
        for predict in (method.predict, method.refine, method.predict):
            predict(rgb, standardise)
    before, after = (method.mismatch(image, 2 * rgb - 1) for image in drawn[:2])
    assert after < before
    assert torch.equal(drawn[0], drawn[2])
    assert all(weight.grad is None for weight in method.parameters())


def test_a_latent_changes_only_its_own_tile(build):
    vae, latent = build("endouda", tile=16).vae, torch.randn(2, 64, 2, 3)
    edges, moved = sobel(torch.rand(2, 3, 32, 40)), latent.clone()
    moved[1, :, 0, 1] += 5
    changed = (vae.decode(latent, edges) != vae.decode(moved, edges)).any(1)
    assert changed[1, :16, 16:32].all()
    changed[1, :19, 13:35] = False  # the last three convolutions reach three pixels further
    assert not changed.any()


def test_a_tile_has_the_same_latent_in_an_image_as_alone(build, batch):
    method, image = build("endouda", tile=16), batch.target.image
    method.encode(image, learn=True)
    in_image, alone = (method.encode(x)[0] for x in (image, image[1:, :, 16:32, 32:48]))
    torch.testing.assert_close(in_image[1, :, 1, 2], alone.ravel(), atol=1e-5, rtol=0)


def test_feature_scaling_learns_each_channels_moments():
    scaling = FeatureScaling(2)
    mean, deviation = torch.tensor([[20.0, -1.0], [0.3, 2.0]]).view(2, 2, 1, 1)
    for _ in range(40):
        scaling.follow(mean + deviation * torch.randn(4, 2, 8, 8))
    scaled = scaling(mean + deviation * torch.randn(100, 2, 8, 8)).numpy()
    np.testing.assert_allclose(scaled.mean((0, 2, 3)), 0, atol=0.02)
    np.testing.assert_allclose(scaled.std((0, 2, 3)), 0.25, rtol=0.05)


def test_a_vae_of_format_1_has_no_moments_and_scales_nothing(build):
    state = inference_state(build("endouda", tile=16))
    method, maps = build("endouda", tile=16), torch.randn(2, 8, 4, 4)
    load_inference_state(method, {k: v for k, v in state.items() if ".scaling." not in k})
    assert torch.equal(method.vae.scaling(maps), maps)


@pytest.mark.slow
def test_the_latent_learns_a_tiles_colour_from_nearly_constant_features():
    """Flat tiles have no edges, so only the latent can tell the decoder their colour."""
    vae, constant, coding = EdgeVAE(8, 4, 8), 20 * torch.randn(8, 1, 1), 0.1 * torch.randn(3, 8)
    optimiser, errors = torch.optim.Adam(vae.parameters(), 0.004), []
    for _ in range(150):
        colours = torch.rand(8, 3) - 0.5
        image = colours[..., None, None].expand(-1, -1, 8, 8)
        features = constant + (colours @ coding)[..., None, None].expand(-1, -1, 4, 4)
        mean, log_variance = vae.encode(features, 1, 1, learn=True)
        drawn = vae.decode(mean + (log_variance / 2).exp() * torch.randn_like(mean), sobel(image))
        errors.append((drawn - image).abs().mean())
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).mean() / 2
        (10 * errors[-1] + divergence).backward()
        optimiser.step()
        optimiser.zero_grad()
    assert sum(errors[-30:]) / 30 < 0.2  # With an empty latent the mean error is 0.25.
