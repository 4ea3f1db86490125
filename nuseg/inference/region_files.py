"""Which file of regions belongs to which input."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from nuseg.data.samples import Sample
from nuseg.data.sets.pairing import fold, group_by_stem, stem_key
from nuseg.data.sets.walking import PREDICTION_MARKER
from nuseg.inference.regions import RegionsError
from nuseg.support.litter import is_litter
from nuseg.support.paths import is_present
from nuseg.support.phrases import some

SUFFIXES = (".geojson", ".json", ".geojson.gz", ".json.gz", ".zip")


class RegionFiles:
    """`source` is the file of the only one of `samples`, or a folder of files paired by stem.

    A file in a subfolder is for an input in folders of the same names, so `A/HE.geojson` is for
    `cases/A/HE.svs`.
    """

    def __init__(self, source: Path, samples: Sequence[Sample]) -> None:
        self._source = source = source.expanduser().absolute()
        if not is_present(source):
            raise RegionsError(f"{source} does not exist. Check the path given to --regions.")
        if source.is_dir():
            self.files = _files_below(source)
            stems: dict[str, list[Path]] = defaultdict(list)
            for file in self.files:
                stems[_stem(file)] += [file]
            self._fits = {s.image: self._nearest(s, stems[stem_key(s.image)]) for s in samples}
        elif len(samples) == 1:
            self.files, self._fits = [source], {samples[0].image: [source]}
        else:
            raise RegionsError(
                f"{source} holds the regions of one image, and there are {len(samples):,} inputs. "
                "Give that image alone, or give --regions a folder with a file for each."
            )
        self._namesakes = group_by_stem(self._fits)
        self.unused = sorted(set(self.files).difference(*self._fits.values()))

    def of(self, sample: Sample) -> Path:
        fits, mirrored = self._fits[sample.image], self._source / f"{sample.name}.geojson"
        if not fits:
            others = [file.relative_to(self._source).as_posix() for file in self.unused]
            hint = f" These fit no input: {some(others, 3)}." if others else ""
            raise RegionsError(
                f"{sample.image} has no file of regions. Export them as {mirrored}.{hint}"
            )
        if len(fits) > 1:
            raise RegionsError(
                f"{' and '.join(map(str, fits))} are all regions of {sample.image}. Keep one."
            )
        rivals = [i for i in self._namesakes[stem_key(sample.image)] if self._fits[i] == fits]
        if len(rivals) > 1 and self._folders(fits[0]) != _folded(Path(sample.case)):
            raise RegionsError(
                f"{fits[0]} could belong to {some(list(map(str, rivals)), 3)}. "
                f"Put each file in its case's folder, as {mirrored}."
            )
        return fits[0]

    def _nearest(self, sample: Sample, files: list[Path]) -> list[Path]:
        """Those of `files` that share the most folders with the end of the input's path."""
        places = _folded(sample.image.absolute().parent), _folded(Path(sample.case))
        depths = {
            file: len(folders)
            for file in files
            for folders in [self._folders(file)]
            if any(place[len(place) - len(folders) :] == folders for place in places)
        }
        return [file for file, depth in depths.items() if depth == max(depths.values())]

    def _folders(self, file: Path) -> list[str]:
        return _folded(file.parent.relative_to(self._source))


def _files_below(folder: Path) -> list[Path]:
    found = sorted(folder.rglob("*"))
    # Outlines that nuseg wrote are named after their inputs too.
    ours = [path.parent for path in found if path.name == PREDICTION_MARKER]
    files = [
        path
        for path in found
        if path.name.lower().endswith(SUFFIXES)
        and not any(map(is_litter, path.relative_to(folder).parts))
        and not any(map(path.is_relative_to, ours))
    ]
    if not files:
        raise RegionsError(
            f"{folder} holds no GeoJSON. Export each image's annotations into it from QuPath, "
            "under the image's name."
        )
    return files


def _stem(file: Path) -> str:
    suffix = next(suffix for suffix in SUFFIXES if file.name.lower().endswith(suffix))
    return stem_key(Path(file.name[: -len(suffix)].removesuffix(".geojson") + ".geojson"))


def _folded(folder: Path) -> list[str]:
    return [fold(part) for part in folder.parts]
