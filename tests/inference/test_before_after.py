import base64
import io
import re

import numpy as np
from PIL import Image

from nuseg.inference.before_after import MOST_TILES, write_comparison


def test_the_page_shows_what_adaptation_gained(model, draw_tissue, tmp_path):
    class Blind(type(model)):
        def maps(self, images):
            return np.zeros_like(super().maps(images))

    tiles = [draw_tissue(100, 80, [(30, 30), (70, 50)])] * (MOST_TILES + 5)
    write_comparison(Blind(method="<b>"), model, tiles, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text("utf-8")
    assert page.count("Before: 0 nuclei") == page.count("After: 2 nuclei") == MOST_TILES
    assert "<b>" not in page

    pictures = re.findall(r'src="data:image/jpeg;base64,(.*?)"', page)
    assert len(pictures) == page.count("src=") == 3 * MOST_TILES
    before, after, change = (
        np.array(Image.open(io.BytesIO(base64.b64decode(picture)))).astype(int)
        for picture in pictures[:3]
    )
    assert not (before[..., 1] > before[..., 0] + 100).any()
    assert (after[..., 1] > after[..., 0] + 100).sum() > 100
    assert change[30, 30, 2] > 200
