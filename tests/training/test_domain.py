from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy import ndimage

from nuseg.networks.standardiser import Standardiser
from nuseg.training.crops import CropStream
from nuseg.training.domain import Domain, Tile
from nuseg.training.trainer import Trainer, one_cycle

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
        domain = Domain(tiles, recipe.crop, CPU)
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


def test_only_the_sources_crops_change_their_exposure_and_by_the_recipes_factor(make_trainer):
    grey = Tile(np.full((64, 64, 3), 200, np.uint8), np.zeros((64, 64), np.int32))
    training = make_trainer("joint", steps=50, exposure=1.5).training
    trainer, levels = Trainer(training, [grey], [grey]), []
    for step in range(50):
        trainer._position.fill_(step)
        batch = trainer.batch()
        assert (batch.target.rgb == 200 / 255).all()
        assert (batch.labelled_target.rgb == 200 / 255).all()
        warped, _ = batch.source.warped(torch.eye(2).expand(len(batch.source.rgb), 2, 2))
        torch.testing.assert_close(warped, batch.source.rgb)
        levels += (255 * batch.source.rgb[:, 0, 0, 0]).tolist()
    assert 200 / 1.5 <= min(levels) < 140
    # The factor's logarithm is even between -0.405 and 0.405, and white lies at 0.243.
    assert np.mean(np.equal(levels, 255)) == pytest.approx(0.2, abs=0.07)
    assert np.median(levels) == pytest.approx(200, abs=12)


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


def test_weights_set_how_often_each_image_is_drawn(draw):
    tiles = [replace(coordinate_tile(n, 40, 40), weight=w) for n, w in enumerate((6, 3, 1))]
    shares = np.bincount([crop[0] for crop in draw(tiles, steps=300)]) / 1200
    assert shares == pytest.approx([0.6, 0.3, 0.1], abs=0.04)


@pytest.fixture
def first_crops(make_trainer):
    def crops(tile, **changes):
        recipe = replace(make_trainer("source_only").recipe, batch=16, crop=32, **changes)
        stream = CropStream(Domain([tile], 32, CPU), Standardiser(), recipe, (0, 0))
        return stream.crops(torch.tensor([0]))

    return crops


def test_without_a_warp_the_crop_is_unchanged(first_crops):
    crops = first_crops(coordinate_tile(0, 50, 71))
    rgb, ids = crops.warped(torch.eye(2).expand(16, 2, 2))
    torch.testing.assert_close(rgb, crops.rgb)
    assert torch.equal(ids, crops.ids)


def test_a_warped_crop_is_scipys_affine_transform_of_the_image(first_crops):
    random = np.random.default_rng(0)
    noise = random.integers(256, size=(90, 120), dtype=np.uint8)
    tile = coordinate_tile(0, 90, 120)
    tile.image[..., 2], tile.labels[:] = noise, noise
    warps = random.uniform(-1, 1, (16, 2, 2))
    rgb, ids = first_crops(tile, augment=False).warped(torch.tensor(warps).float())
    for (rows, columns, found), found_ids, warp in zip(255 * rgb.numpy(), ids, warps, strict=True):
        corner = rows[0, 0], columns[0, 0]
        smooth, nearest = (
            ndimage.affine_transform(1.0 * noise, warp, corner, (32, 32), order=n, mode="nearest")
            for n in (1, 0)
        )
        np.testing.assert_allclose(found, smooth, atol=0.05)
        assert (found_ids.numpy() == nearest).mean() > 0.995


def test_what_a_warp_finds_past_a_small_images_edge_is_unlabelled(first_crops):
    _, ids = first_crops(coordinate_tile(0, 32, 32)).warped(2 * torch.eye(2).expand(16, 2, 2))
    assert (ids[:, 8:24, 8:24] >= 0).all()
    assert (ids >= 0).sum() == 16 * 16 * 16


def test_a_method_that_cannot_skip_pixels_is_shown_glass_for_unlabelled_ones():
    labels = np.full((6, 6), -1, np.int32)
    labels[1, 2], labels[2, 2:4] = 1, 0
    tile = Tile(np.full((6, 6, 3), 9, np.uint8), labels).wholly_labelled()
    assert tile.labels.tolist() == [[1, 0], [0, 0]]
    assert tile.image[..., 0].tolist() == [[9, 255], [9, 9]]


def test_the_model_is_the_mean_of_the_last_steps_weights(make_trainer):
    trainer = make_trainer("source_only", steps=8, averaged_share=0.5)
    weight, seen = trainer.method.segmenter.head.weight, []
    for _ in range(8):
        trainer.step()
        seen.append(weight.detach().clone())
        expected = torch.stack(seen[4:] or seen[-1:]).mean(0)
        torch.testing.assert_close(trainer.snapshot()["segmenter.head.weight"], expected)
    assert not torch.allclose(expected, weight)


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
