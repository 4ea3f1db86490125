from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from nuseg.networks.standardiser import Standardiser
from nuseg.training.domain import CORE_MARGIN, CropStream, Domain, Tile
from nuseg.training.trainer import one_cycle

CPU = torch.device("cpu")


def coordinate_tile(number, height, width, labelled=True):
    """Each pixel's colour is its row, its column and its image."""
    rows, columns = np.mgrid[:height, :width]
    image = np.dstack([rows, columns, np.full_like(rows, number)]).astype(np.uint8)
    return Tile(image, (rows > columns).astype(np.int32) if labelled else None)


@pytest.fixture
def draw(make_trainer):
    """All crops of a stream as (index, labelled, uint8 (H, W, 3), mask)."""
    demo = make_trainer("source_only").recipe

    def crops(tiles, labelled_only=False, **changes):
        recipe = replace(demo, **{"steps": 30, "batch": 4, "crop": 32} | changes)
        domain = Domain(tiles, recipe.crop, False, CPU)
        stream = CropStream(domain, Standardiser(), recipe, (0, 0), labelled_only)
        found = []
        for step in range(recipe.steps):
            batch = stream.crops(torch.tensor([step]))
            pixels = (batch.rgb * 255).round().byte().permute(0, 2, 3, 1).numpy()
            found += zip(batch.index, batch.labelled, pixels, batch.mask[:, 0].numpy(), strict=True)
        return found

    return crops


@pytest.mark.parametrize(("augment", "orientations"), [(True, 8), (False, 1)])
def test_a_crop_is_a_turned_or_flipped_window_with_its_own_mask(draw, augment, orientations):
    tiles = [coordinate_tile(0, 50, 71), coordinate_tile(1, 90, 32)]
    seen = set()
    for index, _, pixels, mask in draw(tiles, augment=augment):
        top, left = pixels[..., 0].min(), pixels[..., 1].min()
        window = tiles[index].image[top : top + 32, left : left + 32]
        options = [np.rot90(view, k) for view in (window, window[::-1]) for k in range(4)]
        seen.add([np.array_equal(pixels, option) for option in options].index(True))
        assert np.array_equal(mask, pixels[..., 0] > pixels[..., 1])
    assert seen == set(range(orientations))


def test_images_take_turns_and_labels_stay_with_their_image(draw):
    tiles = [coordinate_tile(number, 40, 40, labelled=number == 1) for number in range(3)]
    crops = draw(tiles)
    assert np.bincount([crop[0] for crop in crops]).tolist() == [40, 40, 40]
    assert all(labelled == (index == 1) == mask.any() for index, labelled, _, mask in crops)
    assert {int(crop[0]) for crop in draw(tiles, labelled_only=True)} == {1}


def test_images_below_the_crop_are_whole_and_a_smaller_one_is_mirrored(draw):
    tiles = [coordinate_tile(0, 40, 40), coordinate_tile(1, 3, 25)]
    crops = {int(crop[0]): crop[2] for crop in draw(tiles, crop=512, augment=False)}
    assert np.array_equal(crops[0], tiles[0].image)
    assert crops[1][:7, 0, 0].tolist() == [0, 1, 2, 2, 1, 0, 0]


def test_cores_are_each_nucleus_eroded_by_itself():
    labels = np.zeros((32, 32), np.int32)
    labels[4:28, 4:16], labels[4:28, 16:28] = 70_000, 70_001
    domain = Domain([Tile(np.zeros((32, 32, 3), np.uint8), labels)], 32, True, CPU)
    classes = domain.pixels[:, 3].view(32, 32).numpy()
    depth = sum(ndimage.distance_transform_edt(labels == n) for n in (70_000, 70_001))
    assert np.array_equal(classes > 0, labels > 0)
    assert np.array_equal(classes == 2, depth > CORE_MARGIN)


@pytest.mark.parametrize("per_channel", [True, False])
def test_the_standardiser_takes_numpys_statistics(per_channel):
    random = np.random.default_rng(0)
    images = [random.integers([[[90]], [[160]], [[256]]], size=(3, n, 9)) for n in (5, 20)]
    pixels = np.concatenate(images, axis=1) / 255
    standardise = Standardiser()
    standardise.fit([torch.tensor(image).byte() for image in images], per_channel)
    axes = (1, 2) if per_channel else None
    np.testing.assert_allclose(standardise.mean.flatten(), pixels.mean(axes), rtol=1e-5)
    np.testing.assert_allclose(standardise.deviation.flatten(), pixels.std(axes), rtol=1e-5)


def test_the_rate_rises_for_a_tenth_and_falls_as_a_cosine():
    shares = [one_cycle(progress) for progress in (0, 0.05, 0.1, 0.4, 0.55, 1)]
    assert shares == pytest.approx([0, 0.5, 1, 0.75, 0.5, 0])
