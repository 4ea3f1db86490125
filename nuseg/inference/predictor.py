"""Predicts one input after another into an output folder, unless it is finished there already."""

from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

from nuseg.data.pixels.images import is_slide
from nuseg.data.pixels.tissue import open_raster
from nuseg.data.samples import Sample
from nuseg.data.sets.pairing import fold
from nuseg.inference.earlier import Earlier, Request
from nuseg.inference.identity import identify
from nuseg.inference.ledger import Facts, Ledger, Record
from nuseg.inference.nucleus_width import Widths
from nuseg.inference.output_files import output_names
from nuseg.inference.outputs import Outputs
from nuseg.inference.regions import Regions, read_regions
from nuseg.inference.results import Result
from nuseg.inference.scale import check_pixel_size, settle_scale
from nuseg.inference.tiling import Tiling
from nuseg.models.model import Model
from nuseg.support.progress import Reporter


@dataclass(frozen=True)
class Predictor:
    """`mpp` overrides the pixel size of every input. `of_folder` measures a folder's nuclei."""

    model: Model
    ledger: Ledger
    earlier: Earlier
    reporter: Reporter
    mpp: float | None
    tile: int
    of_folder: Callable[[Path], Widths]

    def predict(self, sample: Sample, regions_file: Path | None) -> Result:
        path = sample.image.absolute()
        request = Request(sample, identify(path), self.model.identity, self.mpp, regions_file)
        regions = read_regions(regions_file) if regions_file else None
        names = output_names(sample.name, with_mask=not is_slide(path))
        aliases = self.earlier.aliases(request)
        with self.ledger.record(fold(sample.name)) as record:
            job = self.earlier.job(request, record, aliases)
            same_files = set(record.names) == set(names.values())
            if is_reused := same_files and self.earlier.is_current(request, job, record):
                facts = record.facts
            else:
                facts = self._anew(sample, regions, job, record, names)
            result = Result(**facts["result"])
            result = replace(result, input=str(path), regions=str(regions_file or ""))
            record.finish(facts | {"job": job, "result": asdict(result)})
        self.earlier.retire(aliases)

        message = f"{label(sample)}: {result.nuclei:,} nuclei{', done earlier' * is_reused}."
        warning = f" Warning: {result.warnings}" if result.warnings else ""
        self.reporter.end(message + warning, "" if is_reused else result.note)
        return result

    def _anew(
        self,
        sample: Sample,
        regions: Regions | None,
        job: Facts,
        record: Record,
        names: dict[str, str],
    ) -> Facts:
        record.require_replaceable(list(names.values()))
        with open_raster(sample.image, job["mpp"]) as raster:
            settle_scale(self.model, raster, partial(self.of_folder, sample.image.parent))
            regions = regions.placed_on(raster) if regions else None
            tiling = Tiling(self.model, raster, self.tile, regions.union if regions else None)
            outputs = Outputs(sample, tiling, regions)
            if not job["insisted"] and (doubt := check_pixel_size(tiling)):
                outputs.warn(doubt)
            self.reporter.begin(label(sample), tiling.squares)
            with record.replacing(list(names.values())) as drafts:
                paths = {kind: drafts[name] for kind, name in names.items()}
                result, region_rows = outputs.write(paths, self.reporter.advance)
        return {"result": asdict(result), "regions": region_rows}


def label(sample: Sample) -> str:
    return f"{sample.case}/{sample.image.name}".lstrip("/")
