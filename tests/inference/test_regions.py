import gzip
import json
import shutil
import zipfile

import numpy as np
import pytest
import shapely
from PIL import Image

from nuseg.data.pixels.slides import Picture, Raster
from nuseg.errors import NusegError
from nuseg.inference.prediction import predict
from nuseg.inference.regions import read_regions
from nuseg.scoring.evaluation import evaluate

LEFT, RIGHT = shapely.box(0, 0, 100, 120), shapely.box(100, 0, 200, 120)


def feature(shape, name=None, classification=None, kind="annotation"):
    properties = {"objectType": kind} | ({"name": name} if name else {})
    if classification:
        properties["classification"] = {"name": classification, "color": [200, 0, 0]}
    return {"type": "Feature", "geometry": shape.__geo_interface__, "properties": properties}


def export(path, *features):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps({"type": "FeatureCollection", "features": features}))
    return path


@pytest.fixture
def file(tmp_path):
    return tmp_path / "regions/a.geojson"


@pytest.mark.parametrize(("seed", "mpp"), [(0, 0.25), (1, 0.25), (2, 0.5), (3, 0.19)])
def test_regions_give_the_whole_slide_s_nuclei_cut_by_shapely(
    model, draw_tissue, write_slide, tmp_path, out, file, table, seed, mpp
):
    rng = np.random.default_rng(seed)
    side = round(300 / mpp)
    pixels = draw_tissue(side, side, rng.uniform(0, side, (700, 2)), round(3 / mpp))
    slide = write_slide(tmp_path / "a.tif", pixels, mpp)
    shapes = [
        shapely.MultiPoint(corner + rng.uniform(0, side / 3, (6, 2))).convex_hull
        for corner in rng.uniform(0, side * 2 / 3, (3, 2))
    ]
    shapes[0] -= shapes[0].centroid.buffer(side / 30)
    predict(model, slide, out / "whole", tile=256)
    export(file, *(feature(shape, f"r{index}") for index, shape in enumerate(shapes)))
    predict(model, slide, out, regions=file, tile=256)

    outlines = shapely.from_geojson((out / "whole/outlines/a.geojson").read_text())
    nuclei = shapely.get_parts(outlines)
    inside = np.array([shape.contains(shapely.centroid(nuclei)) for shape in shapes])
    assert inside.any(axis=1).all()
    assert inside.sum() > 20
    assert [int(row["nuclei"]) for row in table("regions.csv")] == inside.sum(axis=1).tolist()
    assert [float(row["median_area_um2"]) for row in table("regions.csv")] == pytest.approx(
        [np.median(shapely.area(nuclei[own])) * mpp**2 for own in inside], abs=0.01
    )
    expected = {
        (row["x_px"], row["y_px"], row["area_um2"], "; ".join(f"r{i}" for i in np.flatnonzero(own)))
        for row, own in zip(table("whole/nuclei/a.csv"), inside.T, strict=True)
        if own.any()
    }
    found = [(r["x_px"], r["y_px"], r["area_um2"], r["region"]) for r in table("nuclei/a.csv")]
    assert sorted(found) == sorted(expected)


def test_areas_with_holes_parts_overlaps_and_ignored_places(
    model, draw_tissue, tmp_path, out, file, table
):
    pixels = draw_tissue(1200, 800, [(100, 100), (250, 250), (450, 100), (450, 450), (100, 700)])
    pixels[:, 1000:] = draw_tissue(200, 800, glass=True)
    Image.fromarray(pixels).save(tmp_path / "a.png")
    export(
        file,
        feature(shapely.box(0, 0, 500, 500) - shapely.box(200, 200, 300, 300), None, "Tumor"),
        feature(
            shapely.box(400, 0, 600, 200) | shapely.box(0, 600, 200, 900), '=x, "y"', "Region*"
        ),
        feature(shapely.box(400, 400, 600, 600), None, "Ignore*"),
        feature(shapely.box(800, 0, 1200, 400), None, "Tumor"),
        feature(shapely.box(90, 90, 110, 110), kind="detection"),
    )
    (result,) = predict(model, tmp_path / "a.png", out, mpp=0.5, regions=file)
    rows = table("regions.csv")
    assert list(rows[0])[:7] == [
        *("image", "case", "region", "class", "area_mm2", "nuclei", "nuclei_per_mm2")
    ]
    assert [[row[key] for key in list(row)[2:7]] for row in rows] == [
        ["Tumor 1", "Tumor", "0.0575", "2", "34.78"],
        ['\'=x, "y"', "Region*", "0.02", "2", "100.0"],
        ["Tumor 2", "Tumor", "0.04", "0", "0.0"],
    ]
    assert [float(row["tissue_mm2"]) for row in rows] == pytest.approx([0.0575, 0.02, 0.02], 0.04)
    assert result.nuclei == 3
    assert result.tissue_mm2 == pytest.approx(0.0575 + 0.02 - 0.005 + 0.02, rel=0.02)
    assert "cut to it" in result.warnings
    names = {row["region"] for row in table("nuclei/a.csv")}
    assert names == {"Tumor 1", 'Tumor 1; =x, "y"', '\'=x, "y"'}
    assert np.array(Image.open(out / "masks/a.tif")).max() == 3


def test_little_beyond_the_regions_is_read(
    model, draw_tissue, write_slide, tmp_path, out, file, monkeypatch
):
    slide = write_slide(tmp_path / "a.tif", draw_tissue(5000, 3000, [(2100, 2100)]), 0.25)
    read, boxes = Raster.read, []

    def watched(raster, box, size):
        if not isinstance(raster, Picture):
            boxes.append(np.multiply(box, raster.size[0] / size[0]))
        return read(raster, box, size)

    monkeypatch.setattr(Raster, "read", watched)
    export(file, feature(shapely.box(2000, 2000, 2200, 2200)))
    assert predict(model, slide, out, regions=file)[0].nuclei == 1
    assert 1300 < np.min(boxes) < np.max(boxes) <= 3000
    assert model.pixels_seen < 600**2


def test_every_form_of_export_is_read_alike(tmp_path):
    one = feature(LEFT, "left")
    one["properties"]["classification"] = {"names": ["Tumor", "Positive"], "color": [0, 0, 0]}
    text = json.dumps(one)
    (tmp_path / "feature.geojson").write_text(text, "utf-8-sig")
    (tmp_path / "array.json").write_text(f"[{text}]", "utf-16")
    (tmp_path / "packed.geojson.gz").write_bytes(gzip.compress(text.encode()))
    with zipfile.ZipFile(tmp_path / "packed.zip", "w") as archive:
        archive.writestr("a.geojson", text)
    export(tmp_path / "collection.geojson", one)
    for path in tmp_path.iterdir():
        (region,) = read_regions(path).items
        assert (region.name, region.classification) == ("left", "Tumor: Positive")
        assert region.shape.equals(LEFT)


def test_a_stroke_that_crosses_itself_keeps_both_loops(file):
    bow = shapely.Polygon([(0, 0), (10, 10), (10, 0), (0, 10)])
    assert read_regions(export(file, feature(bow))).union.area == 50


def test_a_centroid_on_a_shared_border_is_in_one_region(file):
    regions = read_regions(export(file, feature(LEFT), feature(RIGHT)))
    assert [part.tolist() for part in regions.containing(np.array([[100.0, 50]]))] == [[0], [1]]


def test_names_are_unique(file):
    export(file, feature(LEFT, "x"), feature(LEFT, "x"), feature(LEFT, "x 1"), feature(LEFT))
    assert [region.name for region in read_regions(file).items] == ["x 2", "x 3", "x 1", "Region 1"]


def test_regions_that_miss_the_slide_s_bounds_are_told_so(file):
    slide = Picture(np.zeros((120, 200, 3), np.uint8))
    slide.offset = (5000, 7000)
    regions = read_regions(export(file, feature(shapely.box(5010, 7010, 5100, 7100))))
    with pytest.raises(NusegError, match=r"bounds, at \(5000, 7000\)"):
        regions.placed_on(slide)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "does not exist"),
        ("", "it is empty"),
        ([], "it is empty"),
        ('{"type": "Feat', "not GeoJSON"),
        ({"cells": 3}, "not GeoJSON"),
        ({"type": "Polygon", "coordinates": [[[0, 0], [9, 0], [np.nan, 9], [0, 0]]]}, "damaged"),
        ([feature(shapely.Point(5, 5))], "points or lines"),
        ([feature(LEFT, kind="cell")], "only detections"),
        ([feature(LEFT, None, "Ignore*")], "to be ignored"),
        ([feature(LEFT), feature(shapely.box(900, 0, 990, 90), "{far}")], "outside .*: {far}"),
    ],
)
def test_bad_regions_are_named_and_nothing_is_lost(
    model, images, out, file, snapshot, content, cause
):
    predict(model, images / "a.png", out, regions=export(file, feature(LEFT)))
    before = snapshot()
    file.unlink()
    if content is not None:
        file.write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(NusegError, match=rf"a\.geojson .*{cause}"):
        predict(model, images / "a.png", out, regions=file, overwrite=True)
    assert snapshot() == before


@pytest.mark.parametrize(("first", "second"), [(None, "a"), ("a", None), ("a", "other")])
def test_results_of_one_scope_are_not_replaced_by_another_s(
    model, images, out, file, snapshot, first, second
):
    files = {"a": export(file, feature(LEFT)), None: None}
    files["other"] = export(file.with_stem("other"), feature(RIGHT))
    predict(model, images / "a.png", out, regions=files[first])
    before = snapshot()
    renamed = (images / "a.png").rename(images / "c.png")
    with pytest.raises(NusegError, match="would replace them"):
        predict(model, renamed, out, regions=files[second])
    assert snapshot() == before
    (result,) = predict(model, renamed, out, regions=files[second], overwrite=True)
    assert result.nuclei == {"a": 2, "other": 1, None: 3}[second]
    assert (out / "regions.csv").exists() == bool(second)


def test_only_edited_regions_are_predicted_again(model, images, out, file, table):
    predict(model, images / "a.png", out, regions=export(file, feature(LEFT)))
    model.pixels_seen = 0
    moved = file.rename(file.with_stem("moved"))
    predict(model, images / "a.png", out, regions=moved)
    assert model.pixels_seen == 0
    predict(model, images / "a.png", out, regions=export(moved, feature(LEFT), feature(RIGHT)))
    assert [row["nuclei"] for row in table("regions.csv")] == ["2", "1"]


def test_a_folder_of_regions_is_paired_by_case_and_stem(model, images, out, file, table, capsys):
    for case in "ABC":
        (images / case).mkdir()
        shutil.copy(images / "a.png", images / case / "HE.png")
    export(file.with_name("A.png.geojson"), feature(RIGHT))
    export(file.parent / "A/HE.geojson", feature(LEFT))
    export(file.parent / "B/he.GeoJSON", feature(RIGHT))
    export(file.with_stem("typo"), feature(RIGHT))
    with pytest.raises(NusegError, match=r"2 of 5 (.*\n)+.*b\.TIFF has no file of regions"):
        predict(model, images, out, regions=file.parent)
    assert "typo.geojson" in capsys.readouterr().err
    assert [(row["image"], row["case"], row["nuclei"]) for row in table("regions.csv")] == [
        ("A/HE", "A", "2"),
        ("B/HE", "B", "1"),
        ("a", "", "1"),
    ]
    assert [row["image"] for row in table() if row["status"] == "failed"] == ["C/HE", "b"]


def test_regions_that_could_be_another_image_s_are_refused(model, images, out, file):
    with pytest.raises(NusegError, match="regions of one image, and there are 2"):
        predict(model, images, out, regions=export(file, feature(LEFT)))
    assert not out.exists()
    for case in "AB":
        shutil.copytree(images, images.parent / "cases" / case)
    cases = images.parent / "cases"
    with pytest.raises(NusegError, match="could belong to"):
        predict(model, cases / "A/a.png", out, regions=file.parent, root=cases)


def test_regions_among_the_results_are_not_replaced(model, images, out):
    file = export(out / "outlines/a.geojson", feature(LEFT))
    with pytest.raises(NusegError, match="lies among the results"):
        predict(model, images / "a.png", out, regions=file, overwrite=True)
    assert read_regions(file).union.equals(LEFT)


def test_an_annotation_named_ignore_is_cut_out_as_it_is_from_labels(file):
    export(file, feature(LEFT | RIGHT), feature(LEFT, name="Ignore*"))
    assert [region.shape.area for region in read_regions(file).items] == [100 * 120]


def test_evaluate_says_which_predictions_are_partial_or_old(model, images, out, file, caplog):
    truth = out.with_name("truth")
    predict(model, images, truth)
    predict(model, images / "a.png", out, regions=export(file, feature(LEFT)))
    predict(model, images / "b.TIFF", out)
    (images / "b.TIFF").write_text("damaged")
    with pytest.raises(NusegError):
        predict(model, images / "b.TIFF", out)
    assert evaluate(out, truth / "masks").recall.tolist() == pytest.approx([2 / 3, 1])
    assert "outside them count as missed: a." in caplog.text
    assert "an older one was scored: b." in caplog.text
