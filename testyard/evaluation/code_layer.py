"""Questions about code, answered by a codemap or, with no model, by `locate`."""

import time
from dataclasses import asdict
from functools import cached_property

from diagnosis_agent.codemap.codemap import Codemap
from testyard.agent_tasks.creation import NewTask
from testyard.agent_tasks.manifest import WORKSPACE
from testyard.code_tasks.validation import Budget, limits_for
from testyard.core.actor import SYSTEM
from testyard.evaluation.agents import Agents, Layer
from testyard.evaluation.cases import CodeCase
from testyard.evaluation.files import write_json
from testyard.evaluation.folders import TrialFolder
from testyard.evaluation.kinds import CODEMAP_KIND, Exploration
from testyard.evaluation.records import Answer
from testyard.evaluation.regions import Region, explain_regions, score_regions
from testyard.evaluation.workspaces import Workspaces
from testyard_base.errors import BadInput
from testyard_base.tree_search import count_lines

LOCATED = 10  # as many places as a codemap made with no model has


class CodeLayer(Layer[CodeCase]):
    @cached_property
    def _workspaces(self) -> Workspaces:
        return Workspaces(self.yard)

    def check(self, case: CodeCase) -> list[str]:
        try:
            tree = self._workspaces.of(case.repository, case.commit)
        except BadInput as error:
            return [str(error)]
        problems = []
        for region in (*case.ground_truth.core_regions, *case.ground_truth.optional_regions):
            try:
                if region.end > (length := count_lines(tree, region.path)):
                    problems.append(f"region {region} is past the end of its file, which has {length} lines")
            except BadInput as error:
                problems.append(f"region {region} at commit {case.commit[:10]}: {error}")
        return problems

    def answer(self, case: CodeCase, trial: TrialFolder, agents: Agents) -> Answer:
        if not self.config.model:
            return self._locate(case, trial)
        outcome = agents.perform(trial, lambda: self._task(case))
        if not outcome.ending.result.get("traces"):
            return outcome.answer
        codemap = Codemap.model_validate(outcome.ending.result)
        regions = [Region(path=at.path, start=at.start, end=at.end) for at in codemap.locations()]
        return outcome.answer.model_copy(update={"text": codemap.markdown(), "regions": regions})

    def score(self, case: CodeCase, answer: Answer, trial: TrialFolder) -> dict[str, float]:
        write_json(trial.regions, explain_regions(case.ground_truth, answer.regions))
        return asdict(score_regions(case.ground_truth, answer.regions))

    def _locate(self, case: CodeCase, trial: TrialFolder) -> Answer:
        from diagnosis_agent.locate.ranking import locate

        tree, started = self._workspaces.of(case.repository, case.commit), time.monotonic()
        found = locate(tree, case.question, LOCATED)
        seconds = time.monotonic() - started
        write_json(trial.raw, {"regions": found})
        trial.note(f"locate ranked {len(found)} regions of commit {tree.name}")
        regions = [Region(path=at.path, start=at.start, end=at.end) for at in found]
        text = "\n".join(f"{region} {at.name}".rstrip() for region, at in zip(regions, found, strict=True))
        return Answer(text=text, regions=regions, seconds=seconds)

    def _task(self, case: CodeCase) -> NewTask:
        tree, settings, project = (
            self._workspaces.of(case.repository, case.commit),
            self.yard.settings,
            self.config.project,
        )
        in_a_pod = WORKSPACE if case.image else None
        workspace = in_a_pod if self.config.pods else str(tree)
        spec = Exploration(
            repository=case.repository, commit=tree.name, workspace=workspace, image=case.image
        )
        return NewTask(
            kind=CODEMAP_KIND,
            project=project,
            title=f"Evaluation {self.config.id}: {case.id}",
            request=case.question,
            spec=spec.model_dump(),
            limits=limits_for(SYSTEM, project, settings, Budget(), settings.code.codemap_steps),
            pod_profile=self.pod_profile("codemap"),
        )
