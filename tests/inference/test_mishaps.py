from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from nuseg.data.pixels.appearance import Appearance
from nuseg.errors import NusegError
from nuseg.inference.prediction import predict
from nuseg.inference.segmentation import segment


@pytest.fixture
def statuses(table):
    return lambda: [(row["image"], row["status"]) for row in table()]


@pytest.fixture
def fluorescence(draw_tissue):
    """Blue nuclei on black, with nothing in the green channel."""
    nuclei = draw_tissue(300, 300, [(60, 60), (200, 90), (120, 220)])[..., 1] < 100
    return (nuclei[..., None] * (0, 0, 220)).astype(np.uint8)


def test_a_failure_outlasts_other_jobs_and_hides_the_old_row(model, images, out, statuses):
    predict(model, images, out)
    good = (images / "a.png").read_bytes()
    (images / "a.png").write_bytes(good[:100])
    with pytest.raises(NusegError):
        predict(model, images / "a.png", out)
    predict(model, images / "b.TIFF", out)
    assert statuses() == [("a", "failed"), ("b", "done")]
    assert "<strong>a</strong> failed" in (out / "index.html").read_text()

    (images / "a.png").unlink()
    predict(model, images, out, overwrite=True)
    assert statuses() == [("a", "failed"), ("b", "done")]

    (images / "a.png").write_bytes(good)
    predict(model, images / ".." / "images" / "a.png", out)
    assert statuses() == [("a", "done"), ("b", "done")]


def test_a_removed_file_s_failure_goes_when_its_folder_is_predicted(model, images, out, statuses):
    (images / "c.png").write_text("not an image")
    with pytest.raises(NusegError):
        predict(model, images, out)
    (images / "c.png").unlink()
    predict(model, images / "a.png", out)
    assert ("c", "failed") in statuses()
    predict(model, images, out)
    assert statuses() == [("a", "done"), ("b", "done")]


def test_a_crash_is_a_failure_too(model, images, out, table):
    class Crashing(type(model)):
        def maps(self, images):
            raise RuntimeError("CUDA out of memory")

    predict(model, images, out)
    with pytest.raises(RuntimeError):
        predict(Crashing(identity="other"), images, out)
    assert table()[0]["note"] == "CUDA out of memory"


def test_every_file_that_is_not_read_is_named(model, images, out, capsys):
    (images / "deep").mkdir()
    for name in "deep/scan.xyz", "notes.txt", ".DS_Store":
        (images / name).write_text("?")
    predict(model, images, out)
    assert "2 files in" in capsys.readouterr().err
    predict(model, images / "a.png", out)
    page = (out / "index.html").read_text()
    assert "deep/scan.xyz" in page
    assert "notes.txt" in page
    (images / "notes.txt").unlink()
    predict(model, images, out)
    assert "notes.txt" not in (out / "index.html").read_text()


def test_unsuitable_input_is_named_everywhere(model, fluorescence, images, out, table, capsys):
    Image.fromarray(fluorescence).save(images / "c.png")
    with pytest.raises(NusegError, match=r"c\.png looks like fluorescence"):
        predict(model, images, out)
    for text in capsys.readouterr().err, table()[2]["note"], (out / "index.html").read_text():
        assert "looks like fluorescence" in text
    with pytest.raises(NusegError, match="looks like fluorescence"):
        segment(model, fluorescence)


def test_a_model_of_fluorescence_loses_no_nucleus_to_the_dark(model, fluorescence):
    class Glow(type(model)):
        def maps(self, images):
            return self.sure_of(images[:, None, :, :, 2] > 100)

    glow = Glow(learned_cores=False, appearances=(Appearance.FLUORESCENCE,))
    assert segment(glow, fluorescence).max() == 3


def test_grey_gives_a_warning_unless_the_model_knows_it(model, images, out, recwarn):
    image = np.array(Image.open(images / "a.png"))
    with pytest.warns(UserWarning, match="looks like grey"):
        assert np.array_equal(segment(model, image[..., 1]), segment(model, image))
    Image.fromarray(image[..., 1]).save(images / "a.png")
    assert "looks like grey" in predict(model, images, out)[0].warnings
    assert segment(replace(model, appearances=(Appearance.GREY,)), image[..., 1]).max() == 3
    assert not recwarn
