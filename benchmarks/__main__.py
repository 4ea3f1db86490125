"""Every benchmark in turn, on a model that is trained first. Run it on an idle machine."""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.commands import timed

with tempfile.TemporaryDirectory() as scratch:
    model = Path(scratch, "model")
    seconds, peak = timed("train", "--source", "monuseg", "--target", "tnbc", "--out", model)
    print(f"`nuseg train`, MoNuSeg to TNBC: {seconds:.0f} s, {peak:.1f} GB", flush=True)
    for name in "training", "prediction", "commands", "precision":
        print(f"\n## {name}\n", flush=True)
        arguments = [] if name == "training" else [str(model)]
        subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
