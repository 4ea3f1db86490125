"""Every benchmark of speed and memory in turn. Run it on an idle machine."""

import subprocess
import sys

for name in "prediction", "large_slide", "seams", "precision", "commands", "functions", "training":
    print(f"\n## {name}\n", flush=True)
    arguments = [] if name == "training" else ["general"]
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}", *arguments], check=True)
