"""The names of the files in an output folder."""

from urllib.parse import quote

_PLACES = {
    "outlines": ("outlines", ".geojson"),
    "table": ("nuclei", ".csv"),
    "overlay": ("overlays", ".jpg"),
    "page": ("review", ".html"),
    "thumbnail": ("review", ".jpg"),
    "mask": ("masks", ".tif"),
}
FOLDERS = tuple(dict.fromkeys(folder for folder, _ in _PLACES.values()))
SUMMARY, INDEX, REGIONS = "summary.csv", "index.html", "regions.csv"
QUPATH_SCRIPT = "import_outlines.groovy"


def output_names(name: str, with_mask: bool) -> dict[str, str]:
    """Each kind of file of the input `name`, with its path below the output folder."""
    return {
        kind: f"{folder}/{name}{suffix}"
        for kind, (folder, suffix) in _PLACES.items()
        if with_mask or kind != "mask"
    }


def link(name: str) -> str:
    return quote(name, errors="surrogateescape")
