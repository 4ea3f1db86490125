import base64
import io

import numpy as np
from PIL import Image

from nuseg.support.pages import data_uri, render_page


def test_a_page_extends_the_shared_one_and_escapes_text(tmp_path):
    template = tmp_path / "page.html"
    template.write_text('{% extends "base.html" %}{% block body %}{{ name }}{% endblock %}')
    page = render_page(template, name="<script>{{ 1 + 1 }}")
    assert page.startswith("<!doctype html>")
    assert "&lt;script&gt;{{ 1 + 1 }}" in page


def test_a_data_uri_holds_the_picture_under_its_own_type():
    pixels = np.random.default_rng(0).integers(0, 256, (5, 7, 3), np.uint8)
    uri = data_uri(pixels, "png")
    content = base64.b64decode(uri.removeprefix("data:image/png;base64,"))
    np.testing.assert_array_equal(Image.open(io.BytesIO(content)), pixels)
    assert data_uri(content) == uri
    assert data_uri(pixels).startswith("data:image/jpeg;base64,/9j/")
