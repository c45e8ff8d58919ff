"""`python -m diagnosis_agent FOLDER` does the job that FOLDER/job.json describes."""

import argparse
from pathlib import Path

from diagnosis_agent.folder import RunFolder
from diagnosis_agent.runner import main

parser = argparse.ArgumentParser(prog="python -m diagnosis_agent", description=__doc__)
parser.add_argument("folder", type=Path)
main(RunFolder(parser.parse_args().folder))
