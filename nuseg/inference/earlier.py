"""What an output folder holds already of an input: whether to reuse it, replace it or refuse."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from nuseg import __version__
from nuseg.data.samples import Sample
from nuseg.data.sets.pairing import fold
from nuseg.errors import NusegError
from nuseg.inference.identity import Identity, identify, place_of
from nuseg.inference.ledger import Facts, Ledger, Record
from nuseg.inference.regions import RegionsError
from nuseg.support.paths import is_present


@dataclass(frozen=True)
class Request:
    """All that decides an input's results. `mpp` is the one given for every input, if any."""

    sample: Sample
    identity: Identity
    model: str
    mpp: float | None
    regions: Path | None


class Earlier:
    """The results that `ledger` held when this job began."""

    def __init__(self, ledger: Ledger, overwrite: bool) -> None:
        self._ledger, self._overwrite = ledger, overwrite
        self._by_size: dict[int, list[Facts]] = {}
        self._by_file_name: dict[str, list[Facts]] = {}
        for facts in ledger.completed():
            self._by_size.setdefault(facts["job"]["bytes"], []).append(facts)
            self._by_file_name.setdefault(_input(facts).name, []).append(facts)

    def aliases(self, request: Request) -> list[Facts]:
        """This input's results under other names: from another root, or from before it moved."""
        name = fold(request.sample.name)
        in_place, moved = (
            [facts for facts in found if fold(facts["result"]["image"]) != name]
            for found in (self._in_place(request.sample), self._moved(request.identity))
        )
        # If several copies have gone, this is only one of them.
        return in_place or moved[:1]

    def job(self, request: Request, record: Record, aliases: list[Facts]) -> Facts:
        """What to predict and record. Refuses to replace results that are of something else."""
        own, regions = record.facts, request.regions
        is_same = bool(own) and request.identity.is_that_of(own["job"])
        if not self._overwrite:
            if own and not is_same:
                _require_same_place(request.sample, _input(own))
            for facts in filter(None, [own, *aliases]):
                _require_same_scope(request, facts)
        unedited = [own] * is_same + [f for f in aliases if request.identity.is_that_of(f["job"])]
        unedited = unedited or self._displaced(request.identity)
        return (
            {"model": request.model, "nuseg": __version__}
            | _pixel_sizes(request.sample, request.mpp, unedited[0]["job"] if unedited else {})
            | {"regions": identify(regions).content if regions else None}
            | asdict(request.identity)
        )

    def is_current(self, request: Request, job: Facts, record: Record) -> bool:
        if self._overwrite or not record.is_complete():
            return False
        done = record.facts["job"]
        same = all(done.get(key) == job[key] for key in ("model", "nuseg", "mpp", "regions"))
        return same and request.identity.is_unchanged_since(done)

    def retire(self, aliases: list[Facts]) -> None:
        """The input would otherwise be counted under each name."""
        for facts in aliases:
            self._by_size[facts["job"]["bytes"]].remove(facts)
            self._by_file_name[_input(facts).name].remove(facts)
            with self._ledger.record(fold(facts["result"]["image"])) as record:
                if record.facts == facts:
                    record.retire()

    def has_results_of(self, sample: Sample) -> bool:
        """Whether the file, as it is now, has finished results."""
        if not os.access(sample.image, os.R_OK):
            return False
        identity = identify(sample.image)
        known = self._in_place(sample) + self._moved(identity)
        return any(identity.is_unchanged_since(facts["job"]) for facts in known)

    def _in_place(self, sample: Sample) -> list[Facts]:
        namesakes = self._by_file_name.get(sample.image.name, ())
        return [facts for facts in namesakes if place_of(_input(facts)) == place_of(sample.image)]

    def _moved(self, identity: Identity) -> list[Facts]:
        alike = self._by_size.get(identity.bytes, ())
        return [f for f in alike if identity.is_that_of(f["job"]) and not is_present(_input(f))]

    def _displaced(self, identity: Identity) -> list[Facts]:
        """Its results under a name that another file has taken, as when files are renumbered."""
        alike = (f for f in self._by_size.get(identity.bytes, ()) if identity.is_that_of(f["job"]))
        readable = (facts for facts in alike if os.access(_input(facts), os.R_OK))
        return [facts for facts in readable if not _is_in_place(facts)]


def _input(facts: Facts) -> Path:
    return Path(facts["result"]["input"])


def _is_in_place(facts: Facts) -> bool:
    """The time comes first, or each of many identical tiles would have all the others read."""
    path, job = _input(facts), facts["job"]
    status = path.stat()
    is_untouched = (status.st_size, status.st_mtime_ns) == (job["bytes"], job["modified"])
    return is_untouched or identify(path).is_that_of(job)


def _require_same_place(sample: Sample, earlier: Path) -> None:
    """Other content is the same input, edited, only where that input lay."""
    if earlier.resolve() != sample.image.resolve():
        raise NusegError(
            f"The results named '{sample.name}' are those of {earlier}, not of "
            f"{sample.image.absolute()}. Rename one, choose another --out, or pass --overwrite."
        )


def _require_same_scope(request: Request, facts: Facts) -> None:
    """Regions replace only those of the same file, moved or edited, and never a whole image."""
    before, now = facts["result"].get("regions"), request.regions
    if now and before:
        is_same = place_of(before) == place_of(now)
        is_same = is_same or identify(now).content == facts["job"]["regions"]
    else:
        is_same = not now and not before
    if not is_same:
        had, wanted = (
            f"the regions in {file}" if file else "the whole image" for file in (before, now)
        )
        raise RegionsError(
            f"The results of {request.sample.image} are of {had}, and those of {wanted} would "
            "replace them. Choose another --out, or pass --overwrite."
        )


def _pixel_sizes(sample: Sample, given: float | None, earlier: Facts) -> dict[str, Any]:
    """The pixel size to use, and the sheet's. One that was stated holds until another is."""
    listed = sample.mpp if sample.is_mpp_listed else None
    newly_listed = listed if listed != earlier.get("listed_mpp", listed) else None
    return {
        "mpp": given or newly_listed or earlier.get("mpp") or sample.mpp,
        "listed_mpp": listed,
        # One given with --mpp is obeyed even if the nuclei speak against it.
        "insisted": bool(given or (earlier.get("insisted") and not newly_listed)),
    }
