import json
import os

import numpy as np
import pytest
import shapely
import tifffile
from PIL import Image

from nuseg.data.labels.reading import read_labels
from nuseg.errors import NusegError
from nuseg.inference.prediction import predict
from nuseg.inference.segmentation import segment
from nuseg.support import progress
from tests.inference.written import SUMMARIES, counts, files, rows

CENTRES = [(40, 30), (64, 30), (150, 90)]


def test_mask_outlines_and_table_describe_the_same_nuclei(model, images, out):
    (result,) = predict(model, str(images / "a.png"), str(out), mpp=0.25)
    assert files(out) == {
        *("masks/a.tif", "outlines/a.geojson", "nuclei/a.csv", "overlays/a.jpg"),
        *("review/a.html", "review/a.jpg", *SUMMARIES),
    }
    mask = read_labels(out / "masks/a.tif")
    assert np.array_equal(mask, segment(model, np.array(Image.open(images / "a.png"))))
    assert np.array_equal(mask, read_labels(out / "outlines/a.geojson", mask.shape))

    table = rows(out / "nuclei/a.csv")
    features = json.loads((out / "outlines/a.geojson").read_text())["features"]
    assert result.nuclei == len(table) == len(CENTRES)
    for row, feature in zip(table, features, strict=True):
        measured = {name: float(value) for name, value in row.items()}
        assert mask[int(measured["y_px"]), int(measured["x_px"])] == measured["nucleus"]
        assert measured["area_um2"] == pytest.approx(
            (mask == measured["nucleus"]).sum() / 16, abs=0.006
        )
        assert measured["hematoxylin"] > 0.5
        assert feature["properties"] == {
            "objectType": "detection",
            "classification": {"name": "Nucleus", "color": [0, 200, 0]},
            "measurements": measured,
        }
    overlay = np.array(Image.open(out / "overlays/a.jpg")).astype(int)
    green = np.argwhere(overlay[..., 1] - overlay[..., 0] > 100)
    assert len(green) > 150
    assert np.linalg.norm(green[:, None, ::-1] - CENTRES, axis=2).min(axis=1).max() < 15


def test_without_a_pixel_size_it_says_so_and_measures_in_pixels(model, images, out, capsys):
    Image.open(images / "a.png").save(images / "a.png", dpi=(72, 72))
    (result,) = predict(model, images / "a.png", out)
    assert "no pixel size" in result.note
    assert result.note in capsys.readouterr().err
    assert float(rows(out / "nuclei/a.csv")[2]["area_px2"]) == pytest.approx(450, rel=0.1)


def test_a_20x_slide_gets_valid_outlines_in_its_own_coordinates(
    model, draw_tissue, write_slide, tmp_path, out
):
    centres = [(256, 256), (192, 700), (1000, 192), (7100, 900)]
    pixels = draw_tissue(7200, 1000, centres, radius=7, glass=True)
    predict(model, write_slide(tmp_path / "slide.tif", pixels, mpp=0.5), out, tile=256)
    assert not (out / "masks").exists()
    polygons = shapely.get_parts(shapely.from_geojson((out / "outlines/slide.geojson").read_text()))
    assert shapely.is_valid(polygons).all()
    found = sorted(shapely.get_coordinates(shapely.centroid(polygons)).tolist())
    assert found == pytest.approx(np.add(sorted(centres), 0.5), abs=0.5)
    assert rows(out / "summary.csv")[0]["mpp"] == "0.5"
    assert model.pixels_seen < pixels[..., 0].size / 5
    dots = np.array(Image.open(out / "overlays/slide.jpg")).astype(int)
    assert (dots[..., 1] - dots[..., 0] > 20).sum() >= len(centres)


def test_a_blank_slide_gives_no_nuclei(model, draw_tissue, write_slide, tmp_path, out):
    predict(model, write_slide(tmp_path / "s.tif", draw_tissue(600, 600, glass=True), 0.5), out)
    assert json.loads((out / "outlines/s.geojson").read_text())["features"] == []
    assert rows(out / "nuclei/s.csv") == []
    assert counts(out) == [("s", "0")]


@pytest.mark.parametrize("stated", [None, 25_400 / 72])
def test_a_slide_without_a_believable_pixel_size_asks_for_one(
    model, draw_tissue, write_slide, tmp_path, out, stated
):
    slide = write_slide(tmp_path / "slide.tif", draw_tissue(600, 600, CENTRES), stated)
    with pytest.raises(NusegError, match=r"slide\.tif states .*--mpp"):
        predict(model, slide, out)
    assert predict(model, slide, out, mpp=0.25)[0].nuclei == 3


@pytest.mark.parametrize("mpp", [0, -1, 40, float("nan")])
def test_an_impossible_pixel_size_is_refused(model, images, out, mpp):
    with pytest.raises(NusegError, match="microns per pixel"):
        predict(model, images, out, mpp=mpp)
    assert not out.exists()


def test_the_sheet_gives_each_image_its_pixel_size(model, images, out):
    (images.parent / "samples.csv").write_text("Image;MPP\na.png;0,5\nb.TIFF;0,25\n")
    assert [result.mpp for result in predict(model, images.parent, out)] == [0.5, 0.25]
    # One job per file must agree with one job for the folder.
    model.pixels_seen = 0
    assert predict(model, images / "a.png", out)[0].mpp == 0.5
    assert model.pixels_seen == 0


def test_more_nuclei_than_16_bits_hold(model, out, tmp_path):
    class Checks(type(model)):
        def maps(self, images):
            return self.sure_of(images[:, None, :, :, 1] < 128)

    dots = np.tile(np.pad(np.zeros((2, 2), np.uint8), (0, 1), constant_values=255), (260, 260))
    dots[::48] = 255
    dots[1::48] = 255
    dots = np.vstack([dots, dots[:60]])
    Image.fromarray(dots).save(tmp_path / "dots.png")
    expected = (dots == 0).sum() // 4
    assert (
        predict(Checks(mpp=1.0, learned_cores=False), tmp_path / "dots.png", out)[0].nuclei
        == expected
        > 2**16
    )
    assert len(np.unique(read_labels(out / "masks/dots.tif"))) == expected + 1


def test_bad_files_are_reported_while_the_rest_go_on(model, images, out):
    content = (images / "a.png").read_bytes()
    (images / "0 truncated.png").write_bytes(content[: len(content) // 2])
    (images / "broken.svs").write_bytes(b"not a slide")
    for name in "twin.png", "Twin.jpg", "._a.png", "Thumbs.db":
        (images / name).write_bytes(content)
    with pytest.raises(NusegError, match="5 of 7 inputs failed") as error:
        predict(model, [images, images / "a.png", images / "absent.png"], out)
    for name in "0 truncated.png", "broken.svs", "twin.png", "Twin.jpg", "absent.png":
        assert name in str(error.value)
        assert name in (out / "index.html").read_text()
    assert [count for count in counts(out) if count[1]] == [("a", "3"), ("b", "1")]
    assert len(files(out)) == 2 * 6 + len(SUMMARIES)


def test_a_folder_without_images_is_an_error(model, tmp_path, out):
    (tmp_path / "empty").mkdir()
    with pytest.raises(NusegError, match="empty holds no"):
        predict(model, tmp_path / "empty", out)


def test_a_slide_damaged_in_the_middle_leaves_no_partial_results(model, draw_tissue, tmp_path, out):
    path, pixels = tmp_path / "slide.tif", draw_tissue(1024, 1024, [(100, 100), (900, 900)])
    with tifffile.TiffWriter(path) as tiff:
        tiff.write(pixels, tile=(256, 256), compression="zlib", metadata=None)
        tiff.write(pixels[::4, ::4], tile=(256, 256), subfiletype=1, metadata=None)
    with tifffile.TiffFile(path) as tiff, path.open("r+b") as file:
        file.seek(tiff.pages.first.dataoffsets[-1])
        file.write(bytes(64))
    with pytest.raises(NusegError, match=r"slide\.tif is truncated, damaged"):
        predict(model, path, out, mpp=0.25, tile=256)
    assert files(out) == SUMMARIES


def test_nothing_is_written_beside_the_inputs(model, images, out):
    os.utime(images, ns=(0, 0))
    images.chmod(0o555)
    predict(model, images, out)
    images.chmod(0o755)
    assert images.stat().st_mtime_ns == 0


def test_file_names_stay_text(model, images, out):
    (images / "a.png").rename(images / "=1+1.png")
    (images / "b.TIFF").rename(images / '<img src="x"> #ü [red].tif')
    predict(model, images, out)
    assert [name for name, _ in counts(out)] == ['<img src="x"> #ü [red]', "'=1+1"]
    page = (out / "index.html").read_text("utf-8")
    assert page.count("<img") == 2
    assert 'src="review/%3Cimg%20src%3D%22x%22%3E%20%23%C3%BC%20%5Bred%5D.jpg"' in page


def test_a_log_shows_the_time_left(model, draw_tissue, tmp_path, out, monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LINES", 0)
    Image.fromarray(draw_tissue(1024, 200, [(100, 100), (900, 100)])).save(tmp_path / "a.png")
    predict(model, tmp_path / "a.png", out, tile=256)
    assert "a.png: 50%, 0:00:0" in capsys.readouterr().err


@pytest.mark.parametrize("kind", ["rgba", "16-bit", "float"])
def test_segment_takes_arrays_as_notebooks_hold_them(model, draw_tissue, kind):
    image = draw_tissue(200, 120, CENTRES)
    other = {
        "rgba": np.dstack([image, np.full(image.shape[:2], 255, np.uint8)]),
        "16-bit": image * np.uint16(257),
        "float": image / 255,
    }[kind]
    assert np.array_equal(segment(model, other), segment(model, image))


def test_segment_refuses_channels_first(model):
    with pytest.raises(NusegError, match=r"\(3, 64, 64\)"):
        segment(model, np.zeros((3, 64, 64), np.uint8))
