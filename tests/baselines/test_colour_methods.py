"""The baselines that change images or their statistics."""

import numpy as np
import pytest
import torch
from scipy import ndimage

REFERENCE = np.array([[0.5626, 0.2159], [0.7201, 0.8012], [0.4062, 0.5581]])


def stained(stains, concentrations):
    rgb = (240 * np.exp(-stains @ concentrations) - 1) / 255
    return torch.tensor(rgb).float().view(1, 3, 100, 100)


@pytest.mark.parametrize(
    "stains",
    [
        REFERENCE,
        [[0.65, 0.25], [0.70, 0.90], [0.29, 0.35]],
        [[0.75, 0.30], [0.55, 0.75], [0.4, 0.6]],
    ],
)
@pytest.mark.parametrize("strengths", [(1.0, 1.0), (0.6, 1.5)])
def test_macenko_redraws_known_concentrations_in_the_reference(build, module, stains, strengths):
    concentrations = np.random.default_rng(0).uniform(0.7, 1.2, (2, 10_000))
    concentrations[0, :1000] = concentrations[1, 1000:2000] = 0  # pixels of one stain alone
    image = stained(np.array(stains) * strengths, concentrations)
    scale = [1.9705, 1.0308] / np.percentile(concentrations, 99, axis=1)
    restained = module("macenko").restain(image, build("macenko").mapping(image[0])[None])
    torch.testing.assert_close(
        restained, stained(REFERENCE * scale, concentrations), atol=1e-4, rtol=0
    )


@pytest.mark.parametrize("amount", [0.0, 1.0], ids=["glass", "one stain"])
def test_macenko_leaves_an_image_without_two_stains_alone(build, module, amount):
    image = stained(REFERENCE, np.outer([amount, 0], np.linspace(0.5, 1, 10_000)))
    restained = module("macenko").restain(image, build("macenko").mapping(image[0])[None])
    torch.testing.assert_close(restained, image)


def test_macenko_restains_alike_in_training_and_prediction(build, batch, losses):
    method, rgb = build("macenko"), batch.source.rgb
    images = (255 * rgb).round().byte()
    rgb.copy_(images / 255)
    method.prepare(list(images), [])
    p, y = method.predict(rgb, method.standardise_target).sigmoid(), batch.source.mask
    expected = 1 - (2 * (p * y).sum() + 1) / (p.sum() + y.sum() + 1)
    assert losses(method)["seg"] == pytest.approx(expected.item())


@pytest.mark.parametrize(("beta", "band"), [(0.01, 0), (0.1, 3), (0.25, 7)])
def test_fda_swaps_a_centred_window_of_amplitudes(module, beta, band):
    source, target = torch.rand(2, 2, 3, 31, 40)
    ours, theirs = (np.fft.fftshift(np.fft.fft2(x.double()), (2, 3)) for x in (source, target))
    window = (..., slice(15 - band, 16 + band), slice(20 - band, 21 + band))
    ours[window] = abs(theirs[window]) * np.exp(1j * np.angle(ours[window]))
    expected = np.fft.ifft2(np.fft.ifftshift(ours, (2, 3))).real
    found = module("fda").swap_amplitudes(source, target, beta)
    np.testing.assert_allclose(found, expected, atol=1e-5)


def test_fda_takes_the_mean_colour_from_an_image_of_another_size(module):
    source, target = torch.rand(1, 3, 40, 40), torch.rand(1, 3, 64, 50) * torch.rand(3, 1, 1)
    swapped = module("fda").swap_amplitudes(source, target, 0.05)
    torch.testing.assert_close(swapped.mean((2, 3)), target.mean((2, 3)))


def test_target_statistics_standardises_each_channel_of_the_target(build):
    method = build("target_statistics")
    source, target = (torch.rand(2, 4, 3, 9, 9) * torch.tensor([90, 160, 250]).view(3, 1, 1)).byte()
    method.prepare(list(source), list(target // 2))
    standardised = method.standardise_target(target // 2 / 255).numpy()
    np.testing.assert_allclose(standardised.mean((0, 2, 3)), 0, atol=1e-5)
    np.testing.assert_allclose(standardised.std((0, 2, 3)), 1, atol=1e-5)


def test_target_statistics_forgets_the_sources_batch_statistics(build):
    method, batches = build("target_statistics", norm="batch"), 3 + torch.rand(5, 2, 3, 8, 8)
    method.calibrate(iter(batches))
    convolution, norm = method.segmenter.down[0][:2]
    outputs = convolution(batches.flatten(0, 1)).unflatten(0, (5, 2))
    torch.testing.assert_close(norm.running_mean, outputs.mean((0, 1, 3, 4)))
    torch.testing.assert_close(norm.running_var, outputs.var((1, 3, 4)).mean(0))


def test_cut_mix_moves_the_guess_with_its_pixels(module):
    rgb = torch.rand(400, 3, 40, 50)
    mixed, guess = module("_strong_view").cut_mix(rgb, rgb[:, :1])
    shares = (mixed != rgb).float().mean((1, 2, 3))
    assert torch.equal(guess, mixed[:, :1])
    assert 0.4 < (shares > 0).float().mean() < 0.6
    assert 0.01 < shares[shares > 0].min() < 0.05
    assert 0.35 < shares.max() < 0.43


def test_distort_keeps_the_range_and_makes_a_fifth_grey(module):
    distorted = module("_strong_view").distort(torch.rand(400, 3, 8, 9), 0.5)
    assert 0 <= distorted.min() <= distorted.max() <= 1 + 1e-6
    assert 0.14 < (distorted.std(1).amax((1, 2)) < 1e-6).float().mean() < 0.26


def test_a_third_of_a_turn_of_hue_takes_red_to_green(module):
    red, green, _ = torch.eye(3).view(3, 1, 3, 1, 1)
    torch.testing.assert_close(module("_strong_view").turn_hue(red, torch.tensor(1 / 3)), green)


def test_each_image_is_blurred_by_its_own_gaussian(module):
    rgb, sigmas = torch.rand(2, 3, 14, 17), torch.tensor([0.5, 2.0])
    blurred = module("_strong_view")._blur(rgb, sigmas.view(2, 1, 1, 1))
    for image, sigma, found in zip(rgb.numpy(), sigmas.tolist(), blurred, strict=True):
        expected = ndimage.gaussian_filter(image, sigma, mode="nearest", radius=5, axes=(1, 2))
        np.testing.assert_allclose(found, expected, atol=1e-5)
