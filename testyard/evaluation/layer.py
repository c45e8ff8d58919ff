"""What a run needs of each layer that it measures."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

from testyard.core.yard import Yard
from testyard.evaluation.agents import Agents
from testyard.evaluation.folders import TrialFolder
from testyard.evaluation.records import Answer, Config


@dataclass
class Layer[Asked](ABC):
    yard: Yard
    config: Config

    @abstractmethod
    def check(self, case: Asked) -> list[str]:
        """What is wrong with the case. It spends no token, and comes before any answer."""

    @abstractmethod
    def answer(self, case: Asked, trial: TrialFolder, agents: Agents) -> Answer: ...

    @abstractmethod
    def score(self, case: Asked, answer: Answer, trial: TrialFolder) -> dict[str, float]:
        """An answer that failed scores as what there is of it, so that failing never raises a mean."""

    def pod_profile(self, kind: str) -> str | None:
        """The one that tasks of that kind get in production."""
        cluster = self.yard.settings.agent.cluster
        return kind if cluster and kind in cluster.profiles else None
