"""`reproduce`: the Snakemake workflow, from a checkout or an installed package, in any folder."""

import subprocess
import sys
from pathlib import Path

from nuseg.errors import NusegError
from nuseg.support.locations import BUNDLED


def reproduce(*arguments: str) -> None:
    """Run the workflow in the working folder, as in `reproduce("table1", "--cores", "all")`.

    `arguments` are Snakemake's. The folder's own config.yaml and baselines/ are used if it has any.
    """
    with subprocess.Popen(snakemake_command(*arguments)) as snakemake:
        try:
            snakemake.wait()
        except KeyboardInterrupt:
            # Snakemake is interrupted too, and needs time to cancel its cluster jobs.
            snakemake.wait()
            raise
    if snakemake.returncode:
        raise NusegError(
            "The workflow failed. Its output names each failed job and that job's log."
        )


def snakemake_command(*arguments: str) -> list[str]:
    snakefile = str(BUNDLED / "workflow" / "Snakefile")
    launch = [sys.executable, "-P", "-m", "snakemake", "--snakefile", snakefile]
    return launch + [_with_bundled_profile(argument) for argument in arguments]


def _with_bundled_profile(argument: str) -> str:
    """`workflow/profiles/slurm` means the same in an empty folder as in a checkout."""
    option = "--profile=" if argument.startswith("--profile=") else ""
    path = Path(argument.removeprefix(option))
    if path.parent == Path("workflow/profiles") and not path.exists():
        return f"{option}{BUNDLED / path}"
    return argument
