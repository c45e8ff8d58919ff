"""The lab's agents as the host sees them, in the two ways that they can run."""

import json
from contextlib import suppress

import psutil

from diagnosis_agent.pod import URL_VARIABLE
from tests.support.cluster import kubectl


class ChildAgents:
    def __init__(self, lab):
        self.lab = lab

    def processes(self):
        """An agent's command line ends with its folder, which is in this lab's home."""
        runs = str(self.lab.home / "attempts")
        found = psutil.process_iter(["cmdline"])
        return [each for each in found if (each.info["cmdline"] or [""])[-1].startswith(runs)]

    def supervisor_of(self, agent):
        """The worker or Airflow task that started it, unless it is an orphan already."""
        services = {each.process.pid for each in self.lab.supervisor.services.values()}
        parents = agent.parents()
        return parents[0] if services & {each.pid for each in parents} else None

    def pods(self):
        return []


class PodAgents:
    def __init__(self, lab):
        self.lab = lab

    def processes(self):
        """A pod's processes are the host's too, and are told where this lab's API is."""
        found = psutil.process_iter(["environ"])
        api = f"{self.lab.api_url}/"
        return [each for each in found if (each.info["environ"] or {}).get(URL_VARIABLE, "").startswith(api)]

    def supervisor_of(self, agent):
        """The Airflow task that follows the pod: the child of the executor process that has its log."""
        attempt = agent.info["environ"][URL_VARIABLE].split("/")[-2]
        for process in self.lab.process("airflow-scheduler").children():
            with suppress(psutil.NoSuchProcess):
                if any(f"run_id=attempt-{attempt}-" in file.path for file in process.open_files()):
                    return next(iter(process.children()), None)
        return None

    def pods(self):
        return [pod["metadata"]["name"] for pod in json.loads(kubectl("get", "pods", "-o", "json"))["items"]]
