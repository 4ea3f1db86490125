"""The wall time and peak memory of the commands that users type, start-up included.

python -m benchmarks.commands MODEL
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from nuseg.data.sets.opening import open_dataset


def timed(*arguments: object) -> tuple[float, float]:
    """Seconds and peak GB of one `nuseg` command."""
    command = [sys.executable, "-m", "nuseg", *map(str, arguments)]
    with tempfile.TemporaryFile("w+") as log:
        started = time.perf_counter()
        process = subprocess.Popen(command, stdout=log, stderr=log)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - started
        if status:
            log.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{log.read()}")
    return seconds, usage.ru_maxrss * 1024 / 1e9


def report(title: str, *arguments: object, rounds: int = 3) -> None:
    seconds, peaks = zip(*(timed(*arguments) for _ in range(rounds)), strict=True)
    print(f"| {title} | {median(seconds):.2f} | {max(peaks):.2f} |", flush=True)


def main(model: str) -> None:
    print("| Command | Seconds | Peak memory, GB |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        data, out = scratch / "monuseg", scratch / "nuclei"
        tile = open_dataset("tnbc").samples[0].image
        report("`nuseg --help`", "--help")
        dry_run = "reproduce", "--dry-run", "--config", f"results={scratch / 'results'}"
        report("A dry run of the full `fast` grid", *dry_run)
        report("`fetch`, MoNuSeg from the cache", "fetch", "monuseg", "--out", data, rounds=1)
        report("`check`, 44 images of a megapixel", "check", data, "--out", scratch / "check")
        predict = "predict", model, "--overwrite", "--out"
        report("`predict`, one image of 512 pixels", *predict, scratch / "one", tile)
        report("`predict`, 44 images of a megapixel", *predict, out, data / "images", rounds=1)
        masks = out / "masks", data / "masks"
        report("`evaluate`, the same", "evaluate", *masks, "--out", scratch / "s.csv", rounds=1)
        fields = scratch / "fields"
        report("`suggest`, the same", "suggest", model, data / "images", "--out", fields, rounds=1)
        # Any change marks a draft as corrected.
        for draft in fields.glob("masks/*"):
            draft.write_bytes(draft.read_bytes() + b"\n")
        further = "train", "--from", model, "--overwrite", "--out", scratch / "model", "--target"
        report("`train --from`, two corrected fields", *further, fields, rounds=1)
        report("`train --from`, 44 unlabelled images", *further, data / "images", rounds=1)
        anew = "train", "--source", "monuseg", "--target", "tnbc", "--out", scratch / "anew"
        report("`train`, MoNuSeg to TNBC, and the unadapted model for its page", *anew, rounds=1)


if __name__ == "__main__":
    main(sys.argv[1])
