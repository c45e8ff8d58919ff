"""`python -m diagnosis_agent FOLDER` does the job that FOLDER/job.json describes."""

import argparse
import os
from pathlib import Path

from diagnosis_agent.run_folder import RunFolder
from diagnosis_agent.runner import main

parser = argparse.ArgumentParser(prog="python -m diagnosis_agent", description=__doc__)
parser.add_argument("folder", type=Path)
# Told, because a parent that dies while Python starts leaves another in its place.
parser.add_argument("--bridge", type=int, default=os.getppid(), help="the parent, without which it stops")
arguments = parser.parse_args()
main(RunFolder(arguments.folder), arguments.bridge)
