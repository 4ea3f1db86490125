"""Self-contained HTML pages, in which users' text stays text."""

import base64
import io
from functools import cache
from pathlib import Path

import jinja2
import numpy as np
from PIL import Image

SHARED_TEMPLATES = Path(__file__).parent / "templates"


def render_page(template: Path, **context: object) -> str:
    """Fill in a template, which may extend `base.html` and its blocks title, style and body."""
    return _environment(template.parent).get_template(template.name).render(context)


@cache  # It keeps compiled templates, and `predict` fills one in for every input.
def _environment(folder: Path) -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, SHARED_TEMPLATES]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def data_uri(image: np.ndarray | bytes, kind: str = "jpeg", quality: int = 88) -> str:
    """An address that holds the picture: a uint8 array saved as `kind`, or a file's bytes."""
    if isinstance(image, bytes):
        with Image.open(io.BytesIO(image)) as opened:
            content, kind = image, str(opened.format)
    else:
        saved = io.BytesIO()
        # Without chroma subsampling, thin coloured outlines stay sharp.
        Image.fromarray(image).save(saved, kind, quality=quality, subsampling=0)
        content = saved.getvalue()
    return f"data:image/{kind.lower()};base64,{base64.b64encode(content).decode()}"
