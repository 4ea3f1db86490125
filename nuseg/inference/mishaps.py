"""The inputs that failed and the files that were not read, kept for every later job's summary."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from nuseg.inference.identity import place_of
from nuseg.inference.ledger import Facts, Ledger, file_name, read_all
from nuseg.inference.results import Result
from nuseg.support.atomic import write_text


class Mishaps:
    """Each is a small file of its own in the ledger, so jobs need no lock to note or clear one."""

    def __init__(self, ledger: Ledger) -> None:
        self._ledger = ledger
        self._failed, self._unread = ledger.folder / "failed", ledger.folder / "unread"

    def note_failure(self, result: Result) -> None:
        write_text(_file(self._failed, result.input), json.dumps(asdict(result)))

    def clear_failure(self, path: Path | str) -> None:
        _file(self._failed, path).unlink(missing_ok=True)

    def clear_departed(
        self, folders: Sequence[Path], results: Sequence[Result], everywhere: bool
    ) -> None:
        """Clear the failures of files that have left `folders`, or have a successor in `results`.

        A failure that hides an older result stays, or that result would come back.
        """
        tried = {result.input for result in results}
        departed = [
            r for r in self.failures() if r.input not in tried and not Path(r.input).exists()
        ]
        if not departed:
            return
        hiding = {place_of(facts["result"]["input"]) for facts in self._ledger.completed()}
        names = {result.image for result in results if result.status == "done"}
        homes = [folder.resolve() for folder in folders]
        for result in departed:
            place = place_of(result.input)
            is_settled = (
                everywhere or result.image in names or any(map(place.is_relative_to, homes))
            )
            if is_settled and place not in hiding:
                self.clear_failure(place)

    def failures(self) -> list[Result]:
        results = (Result(**saved) for saved in read_all(self._failed))
        return sorted(results, key=lambda result: (result.image, result.input))

    def not_failed_since(self, finished: list[Facts]) -> list[Facts]:
        failed = {place_of(result.input) for result in self.failures()}
        return [f for f in finished if not (failed and place_of(f["result"]["input"]) in failed)]

    def note_unread(self, folder: Path, files: Sequence[Path]) -> None:
        if files:
            saved: dict[str, Any] = {"files": [str(file.absolute()) for file in files]}
            write_text(_file(self._unread, folder.resolve()), json.dumps(saved))
        else:
            _file(self._unread, folder.resolve()).unlink(missing_ok=True)

    def unread(self) -> list[str]:
        return sorted({file for saved in read_all(self._unread) for file in saved["files"]})


def _file(kind: Path, path: Path | str) -> Path:
    return kind / f"{file_name(str(place_of(path)))}.json"
