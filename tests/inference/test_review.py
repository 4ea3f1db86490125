import base64
import io
import re
from urllib.parse import unquote

import cv2
import numpy as np
import pytest
import shapely
from PIL import Image

from nuseg.inference.prediction import predict
from nuseg.inference.review.density import DensityMap
from nuseg.inference.review.doubts import doubts_about_nuclei

GRID = [(x, y) for x in range(40, 2048, 64) for y in range(40, 1024, 64)]


@pytest.fixture
def run(model, tmp_path, out):
    def predict_pixels(pixels, chosen=model, name="a", **options):
        path = tmp_path / "cases/A" / f"{name}.tif"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
        return predict(chosen, path, out, 0.25, root=tmp_path / "cases", **options)[0]

    return predict_pixels


def fields(page):
    """Each close-up's corner, pixels and outlines."""
    for figure in re.findall(r'<figure id="field.*?</figure>', page, re.S):
        jpeg = base64.b64decode(re.search(r'base64,(.*?)"', figure)[1])
        paths = "".join(re.findall(r'sure" d="(.*?)"', figure)).split("M")[1:]
        rings = [np.array(path.split(","), int).reshape(-1, 2) for path in paths]
        corner = np.array(re.search(r"x = (\d+), y = (\d+)", figure).groups(), int)
        yield corner, np.array(Image.open(io.BytesIO(jpeg))), list(map(shapely.Polygon, rings))


def test_close_ups_show_the_least_confident_place_with_every_outline(model, draw_tissue, run, out):
    class UnsureOfBlue(type(model)):
        def maps(self, images):
            maps = super().maps(images)
            return np.where((maps > 0) & (images[:, None, :, :, 2] == 141), np.int8(4), maps)

    pixels = draw_tissue(2048, 1024, GRID)
    corner = pixels[600:, 1600:]
    corner[corner[..., 2] == 140, 2] = 141
    assert run(pixels, UnsureOfBlue(), tile=512).warnings == ""
    typical, unsure = (out / "review/A/a.html").read_text().split("Least confident fields")
    assert 'class="unsure" d="M' not in typical
    assert (next(fields(unsure))[0] > (1400, 450)).all()
    shown = list(fields(typical + unsure))
    assert len(shown) == 8
    for (x, y), picture, outlines in shown:
        height, width = picture.shape[:2]
        assert np.abs(picture.astype(int) - pixels[y : y + height, x : x + width]).mean() < 3
        centres = shapely.points(np.subtract(GRID, (x, y)))
        visible = centres[shapely.box(0, 0, width, height).contains(centres)]
        assert shapely.union_all(outlines).contains(visible).all()


def test_every_link_leads_to_a_file_or_is_in_the_page(draw_tissue, run, out):
    run(draw_tissue(200, 120, GRID), name="50% <b>#1")
    for page in out / "index.html", out / "review/A/50% <b>#1.html":
        text = page.read_text()
        links = re.findall(r'(?:href|src)="(?!data:|#)(.*?)"', text)
        assert len(links) >= 5
        assert all((page.parent / unquote(link)).is_file() for link in links)
        assert "<b>" not in text


def test_doubtful_inputs_come_first_with_their_reasons(model, draw_tissue, run, out, table, capsys):
    class Unsure(type(model)):
        def maps(self, images):
            return super().maps(images) // 12

    class Stranger(type(model)):
        def is_unlike_training(self, pixels):
            return True

    sharp = draw_tissue(512, 512, GRID)
    fibres = draw_tissue(512, 512)
    fibres[np.arange(512) % 40 < 9] = (215, 130, 180)
    run(sharp, name="a")
    run(cv2.GaussianBlur(sharp, (0, 0), 6), name="b")
    run(fibres, name="c")
    run(sharp, Unsure(), name="d")
    run(sharp, Stranger(), name="e")
    run(draw_tissue(1200, 1200, [(600, 600)]), name="f")
    run(draw_tissue(300, 300, glass=True), name="g")
    reasons = [
        "focus",
        "No nuclei",
        "low confidence",
        "unlike the training",
        "few nuclei",
        "No tissue",
    ]
    first, *others = (row["warnings"] for row in table())
    assert first == ""
    page, terminal = (out / "index.html").read_text(), capsys.readouterr().err
    for reason, warnings in zip(reasons, others, strict=True):
        assert reason in warnings
        assert reason in terminal
        assert page.index(reason) < page.index("review/A/a.html")
    assert len(list(fields((out / "review/A/c.html").read_text()))) == 4


def test_a_little_tissue_may_hold_few_nuclei():
    assert doubts_about_nuclei(1, 0.02, 0.9) == []


def test_the_density_map_is_in_nuclei_per_mm2():
    density = DensityMap((1000, 500, 5000, 2500), mpp=0.5)
    # One every 20 µm, in the left half.
    density.add(np.mgrid[1020:3000:40, 520:2500:40].reshape(2, -1).T)
    values = density.per_mm2()
    half = values.shape[1] // 2
    assert values[:, : half - 8] == pytest.approx(2500, rel=0.15)
    assert values[:, half + 8 :].max() < 1
