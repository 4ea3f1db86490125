"""How a file in `builtin/` declares a data set that is downloaded."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from nuseg.data.samples import DataSet, MaskKind, Sample
from nuseg.data.sets.downloads import Download, Part, Source


@dataclass(frozen=True, kw_only=True)
class PublicSet:
    """`samples` pairs up the downloaded files. `mpp` is None if the authors state none."""

    citation: str
    licence: str
    mpp: float | None
    mask_kind: MaskKind
    manifest: Path
    sources: tuple[Source, ...]
    samples: Callable[[list[Path]], Iterable[Sample]]

    def parts(self) -> list[Part]:
        """The manifest's lines, which are as `sha256sum` prints them."""
        lines = (line.split(maxsplit=1) for line in self.manifest.read_text("utf-8").splitlines())
        return [Part(PurePosixPath(path), sha256) for sha256, path in filter(None, lines)]

    def open(self, name: str) -> DataSet:
        credit = f"{name} is licensed under {self.licence}. Cite {self.citation}."
        files = Download(name, self.parts(), self.sources).obtain(credit)
        samples = (
            replace(sample, mpp=self.mpp, mask_kind=self.mask_kind)
            for sample in self.samples(files)
        )
        return DataSet(name, tuple(sorted(samples, key=lambda sample: sample.name)), self.licence)
