"""One trial of wandb_sweep.yaml: `lightning fit --skip_test`, in a run directory of its own.

The sweep's command cannot name that directory, since the agent expands ${envvar:WANDB_RUN_ID}
before it sets the variable.
"""

import os
import sys
from pathlib import Path

run_directory = Path("runs/sweeps", os.environ["WANDB_SWEEP_ID"], os.environ["WANDB_RUN_ID"])
arguments = ["fit", "--skip_test", f"--run_dir={run_directory}", *sys.argv[1:]]
os.execv(sys.executable, [sys.executable, "-m", "crackseg", *arguments])
