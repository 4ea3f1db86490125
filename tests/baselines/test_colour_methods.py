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


def restained_by(method, module, image):
    return module("macenko").restain(image, method.mapping(image[0])[None])


def scanned(image):
    return (255 * image + torch.randn_like(image)).round().clamp(0, 255) / 255


@pytest.mark.parametrize("tissue", [150, 500, 1400])
def test_macenko_restains_a_speck_of_tissue_as_a_full_tile_and_keeps_its_glass(
    build, module, tissue
):
    concentrations = np.zeros((2, 10_000))
    concentrations[:, :tissue] = np.random.default_rng(0).uniform(0.7, 1.2, (2, tissue))
    concentrations[0, :20] = concentrations[1, 20:40] = 0
    image = (
        255 * stained(REFERENCE * 0.6, concentrations) + 1
    ) * 0.94 / 255 - 1 / 255  # grey glass
    scale = [1.9705, 1.0308] / np.percentile(concentrations[:, :tissue], 99, axis=1)
    expected = stained(REFERENCE * scale, concentrations)
    torch.testing.assert_close(
        restained_by(build("macenko"), module, image), expected, atol=1e-3, rtol=0
    )


@pytest.mark.parametrize(
    "amounts",
    [[(0.0, 0.1), (0.0, 0.1)], [(0.1, 0.3), (0.1, 0.4)], [(0.0, 0.0), (0.8, 1.2)]],
    ids=["tinted glass", "faint stroma", "eosin and noise"],
)
def test_macenko_turns_no_tile_without_nuclei_purple(build, module, amounts):
    random = np.random.default_rng(0)
    image = scanned(stained(REFERENCE, np.stack([random.uniform(*a, 10_000) for a in amounts])))
    torch.testing.assert_close(restained_by(build("macenko"), module, image), image)


def test_macenko_with_white_balance_ignores_the_lamp(build, module):
    concentrations = np.random.default_rng(0).uniform(0.7, 1.2, (2, 10_000))
    concentrations[0, :2000] = concentrations[1, 1000:3000] = 0  # a tenth is glass
    lamp = torch.tensor([0.5, 0.55, 0.45]).view(3, 1, 1)
    image = ((255 * stained(REFERENCE, concentrations) + 1) * lamp - 1) / 255
    expected = stained(
        REFERENCE * [1.9705, 1.0308] / np.percentile(concentrations, 99, 1), concentrations
    )
    found = restained_by(build("macenko", white_balance=True), module, image)
    torch.testing.assert_close(found, expected, atol=1e-3, rtol=0)


def test_macenko_restains_alike_in_training_and_prediction(build, batch, losses):
    method, rgb = build("macenko"), batch.source.rgb
    images = (255 * rgb).round().byte()
    rgb.copy_(images / 255)
    method.prepare(list(images), [])
    p, y = method.predict(rgb, method.standardise_target).sigmoid(), batch.source.mask
    expected = 1 - (2 * (p * y).sum() + 1) / (p.sum() + y.sum() + 1)
    assert losses(method)["seg"] == pytest.approx(expected.item())


@pytest.mark.parametrize(("beta", "band"), [(0.01, 0), (0.1, 3), (0.25, 7)])
def test_fda_swaps_a_centred_window_of_a_whole_images_amplitudes(module, beta, band):
    fda, (source, target) = module("fda"), torch.rand(2, 2, 3, 31, 40)
    ours, theirs = (np.fft.fftshift(np.fft.fft2(x.double()), (2, 3)) for x in (source, target))
    window = (..., slice(15 - band, 16 + band), slice(20 - band, 21 + band))
    ours[window] = abs(theirs[window]) * np.exp(1j * np.angle(ours[window]))
    expected = np.fft.ifft2(np.fft.ifftshift(ours, (2, 3))).real
    found = fda.swap_amplitudes(source, target, torch.tensor([fda.cutoff(31, 40, beta)] * 2))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("side", "beta", "window"),
    [(512, 0.005, 5), (1000, 0.005, 11), (512, 0.01, 11), (400, 0.05, 41)],
)
def test_fda_swaps_the_same_share_of_a_crops_spectrum_as_of_its_images(module, side, beta, window):
    fda, impulse = module("fda"), torch.zeros(1, 1, 128, 128)
    impulse[..., 0, 0] = 1  # Every amplitude is 1, and the target's are 2.
    swapped = fda.swap_amplitudes(
        impulse, 2 * impulse, torch.tensor([fda.cutoff(side, side, beta)])
    )
    shares = abs(np.fft.fft2(swapped[0, 0].double())) - 1
    assert shares.mean() == pytest.approx((window / side) ** 2, rel=1e-2)
    assert shares[0, 0] == pytest.approx(1, abs=1e-4)
    assert shares[0, 1] > 0.1


@pytest.mark.parametrize("cutoff", [0.001, 0.05, 2.0])
@pytest.mark.parametrize("size", [(64, 50), (33, 32)])
def test_fda_takes_the_mean_colour_from_an_image_of_another_size(module, cutoff, size):
    source, target = torch.rand(1, 3, 40, 40), torch.rand(1, 3, *size) * torch.rand(3, 1, 1)
    swapped = module("fda").swap_amplitudes(source, target, torch.full((1, 2), cutoff))
    torch.testing.assert_close(swapped.mean((2, 3)), target.mean((2, 3)))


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
