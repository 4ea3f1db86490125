import numpy as np
import pytest
import shapely
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from skimage.measure import label, perimeter_crofton, regionprops

from nuseg.data.labels.geojson import DetectionWriter
from nuseg.data.labels.reading import read_labels
from nuseg.inference.measurements import columns, mean_stains, measure
from nuseg.inference.outlines import trace

# Few values on a small grid give one-pixel necks, diagonal touches, holes and nested nuclei.
awkward = arrays(
    np.int32, array_shapes(min_dims=2, max_dims=2, max_side=9), elements=st.integers(0, 2)
).map(lambda values: label(values, connectivity=1).astype(np.int32))


def noise(seed):
    values = np.random.default_rng(seed).choice(3, (40, 50), p=(0.15, 0.65, 0.2))
    return label(values, connectivity=1).astype(np.int32)


def assert_exact(labels, origin=(0, 0)):
    outlines = trace(labels, origin)
    assert outlines.labels.tolist() == list(range(1, labels.max() + 1))
    y, x = np.indices(labels.shape) + 0.5
    for nucleus, rings in zip(outlines.labels, outlines.polygons(), strict=True):
        assert all(np.array_equal(ring[0], ring[-1]) for ring in rings)
        rounded = [ring.astype(float).round(2) for ring in rings]
        polygon = shapely.Polygon(rounded[0], rounded[1:])
        assert polygon.is_valid, shapely.is_valid_reason(polygon)
        assert polygon.exterior.is_ccw
        assert polygon.area == (labels == nucleus).sum()
        covered = shapely.contains_xy(polygon, x + origin[0], y + origin[1])
        assert np.array_equal(covered, labels == nucleus)


def test_an_l_shape_is_outlined_along_pixel_edges():
    (rings,) = trace(np.array([[4, 0], [4, 4]]), origin=(10, 20)).polygons()
    corners = [[10, 20], [11, 20], [11, 21], [12, 21], [12, 22], [10, 22], [10, 20]]
    assert [ring.tolist() for ring in rings] == [corners]


def test_a_ring_that_touches_itself_diagonally_becomes_a_shell_and_a_hole():
    labels = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 0]])
    assert len(next(trace(labels).polygons())) == 2
    assert_exact(labels)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(awkward)
def test_polygons_are_valid_and_cover_exactly_their_pixels(labels):
    assert_exact(labels, origin=(199_999, 7))


@pytest.mark.parametrize("seed", range(5))
def test_geojson_of_noise_is_valid_and_reads_back_as_the_same_instances(seed, tmp_path):
    labels = noise(seed)
    assert_exact(labels)
    outlines = trace(labels)
    first_half = outlines.labels < len(outlines) // 2
    with (tmp_path / "nuclei.geojson").open("wb") as file:
        writer = DetectionWriter(file)
        for wanted in first_half, np.zeros_like(first_half), ~first_half:
            writer.add(outlines.select(wanted).polygons(), [{"area": 1.5}] * wanted.sum())
        writer.finish()
    assert np.array_equal(read_labels(tmp_path / "nuclei.geojson", labels.shape), labels)


@pytest.mark.parametrize("seed", range(3))
def test_moments_match_scikit_image_far_out_on_a_slide(seed):
    labels = noise(seed)
    outlines = trace(labels, origin=(400_000, 300_000))
    table = measure(outlines, np.zeros((len(outlines), 2)), np.ones(len(outlines)), mpp=0.5)
    for row, region in zip(table, regionprops(labels), strict=True):
        found = dict(zip(columns(0.5), row, strict=True))
        # scikit-image takes a pixel as a point; as a square it has a variance of 1/12 more.
        major, minor = 4 * np.sqrt(np.add(region.inertia_tensor_eigvals, 1 / 12))
        expected = {
            "x_px": region.centroid[1] + 400_000.5,
            "y_px": region.centroid[0] + 300_000.5,
            "area_um2": region.area / 4,
            "major_axis_um": major / 2,
            "minor_axis_um": minor / 2,
            "eccentricity": np.sqrt(1 - minor**2 / major**2),
        }
        assert {name: found[name] for name in expected} == pytest.approx(expected, abs=1e-6)


def test_a_disc_has_the_perimeter_of_a_circle():
    disc = np.hypot(*np.indices((50, 50)) - 24.3) < 20
    (row,) = measure(trace(disc.astype(np.int32)), np.zeros((1, 2)), np.ones(1), mpp=None)
    found = dict(zip(columns(None), row, strict=True))
    assert found["perimeter_px"] == pytest.approx(perimeter_crofton(disc, directions=4))
    assert found["perimeter_px"] == pytest.approx(2 * np.pi * 20, rel=0.01)
    assert found["circularity"] == pytest.approx(1, abs=0.02)


def test_stains_mixed_by_beer_lambert_are_recovered():
    hematoxylin, eosin = np.array([0.651, 0.701, 0.290]), np.array([0.070, 0.991, 0.110])
    amounts = np.array([[0.8, 0.1], [0.2, 0.5]])
    colours = np.rint(255 * 10 ** -(amounts @ [hematoxylin, eosin])).astype(np.uint8)
    labels = np.array([[1, 1, 0, 2]])
    stains = mean_stains(np.vstack([np.zeros(3, np.uint8), colours])[labels], labels)
    assert stains[1:] == pytest.approx(amounts, abs=0.01)
