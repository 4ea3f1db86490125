"""The direction of imports is import-linter's to check. It cannot see which ones are deferred."""

import subprocess
import sys

from nuseg.support.locations import PACKAGE


def test_the_command_and_a_scoring_job_start_without_torch():
    code = "import sys, nuseg.cli.main, nuseg.runs.scoring; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], cwd=PACKAGE.parent, check=True)
