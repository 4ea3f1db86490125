"""Where a recipe's files go."""

from dataclasses import dataclass
from pathlib import Path

from nuseg.specs.runs import Readout, Run


@dataclass(frozen=True)
class Layout:
    """`root` is results/<recipe>. Prepared data sets lie beside it, shared by all recipes."""

    root: Path

    def dataset(self, name: str) -> Path:
        return self.root.parent / "data" / name

    def split(self, dataset: str) -> Path:
        return self.root / "splits" / f"{dataset}.csv"

    @property
    def scores(self) -> Path:
        return self.root / "scores.csv"

    @property
    def trials(self) -> Path:
        return self.root / "tuning" / "trials.csv"

    @property
    def choices(self) -> Path:
        return self.root / "tuning" / "choices.csv"

    @property
    def chosen_settings(self) -> Path:
        return self.root / "tuning" / "settings.yaml"

    def run(self, run: Run) -> RunFolder:
        return RunFolder(self.root / "runs" / run.name)


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def resume(self) -> Path:
        """Checkpoint and snapshots while training. No rule's output, so it outlives a job."""
        return self.path / "resume"

    @property
    def trained(self) -> Path:
        """Everything that training leaves. It appears at once, when all of it is there."""
        return self.path / "trained"

    @property
    def model(self) -> Path:
        return self.trained / "model"

    @property
    def history(self) -> Path:
        """CSV: `step`, then one column per loss term, as weighted in the total."""
        return self.trained / "history.csv"

    @property
    def validation(self) -> Path:
        """CSV: `step, dataset, iou` for each snapshot."""
        return self.trained / "validation.csv"

    @property
    def provenance(self) -> Path:
        return self.trained / "provenance.json"

    @property
    def divergence(self) -> Path:
        """Why a trial stopped, if it did. It then has no model and no predictions."""
        return self.trained / "diverged.txt"

    @property
    def illustrations(self) -> Path:
        """`<kind>/<image>.png` for source validation images, from methods that draw pictures."""
        return self.trained / "illustrations"

    def predictions(self, readout: Readout, selection: str) -> Path:
        """`<image>.tif`: the numbered nuclei of each test image."""
        return self.trained / "predictions" / readout.name / selection

    def validation_predictions(self, readout: Readout) -> Path:
        """As `predictions`, by the final weights, for the target's validation images."""
        return self.predictions(readout, "validation")

    @property
    def scores(self) -> Path:
        """CSV: `readout, selection, image, patient`, then the metrics."""
        return self.path / "scores.csv"

    @property
    def validation_scores(self) -> Path:
        """The same columns, for the target's validation images under the rule `last`."""
        return self.path / "validation_scores.csv"
