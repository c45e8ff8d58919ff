"""Knowledge retrieval, against graded judgements of relevance."""

import time
from itertools import islice
from pathlib import Path

from diagnosis_agent.knowledge.documents import load_library
from diagnosis_agent.knowledge.retrieval import model_picker
from diagnosis_agent.protocol import Usage
from testyard.evaluation.agents import Agents, Layer
from testyard.evaluation.cases import KnowledgeCase
from testyard.evaluation.files import write_json
from testyard.evaluation.folders import TrialFolder, runs
from testyard.evaluation.records import Answer
from testyard.evaluation.regions import share
from testyard.knowledge.references import knowledge_folder

RUNS_LOOKED_BACK = 50


class KnowledgeLayer(Layer[KnowledgeCase]):
    def check(self, case: KnowledgeCase) -> list[str]:
        folder = self._folder(case)
        if not folder.is_dir():
            return [f"library: {folder} is not a folder"]
        return [
            f"relevance: {folder} has no {path}" for path in case.relevance if not (folder / path).is_file()
        ]

    def answer(self, case: KnowledgeCase, trial: TrialFolder, agents: Agents) -> Answer:
        """The control plane retrieves knowledge in production too, so this needs no agent."""
        from diagnosis_agent.knowledge.retrieval import retrieve

        model, pick = None, None
        if self.config.model:
            from diagnosis_agent.model import Model

            model = Model.from_env()
            pick = model_picker(model) if model else None
        started, experiments = time.monotonic(), self.yard.settings.code.experiments
        found = retrieve(load_library(self._folder(case)), case.question, pick=pick, experiments=experiments)
        seconds = time.monotonic() - started
        write_json(trial.raw, found)
        trial.note(
            "\n".join([f"{len(found.documents)} documents were chosen", *found.problems, found.picker_error])
        )
        previous_run, previous_documents = self._previous(case)
        return Answer(
            error=found.picker_error or None,
            model=model.name if model else None,
            usage=model.usage if model else Usage(),
            seconds=seconds,
            # BM25 stands in for a model that fails, but must not earn its score.
            documents=[] if found.picker_error else [document.path for document in found.documents],
            invalid_paths=found.invalid_paths,
            previous_run=previous_run,
            previous_documents=previous_documents,
        )

    def score(self, case: KnowledgeCase, answer: Answer, trial: TrialFolder) -> dict[str, float]:
        chosen, before = set(answer.documents), set(answer.previous_documents)
        hits = len(chosen & case.relevant)
        metrics = {
            "knowledge_precision": share(hits, len(chosen)),
            "knowledge_recall": share(hits, len(case.relevant)),
            "knowledge_f1": share(2 * hits, len(chosen) + len(case.relevant)),
            "knowledge_invalid_paths": len(answer.invalid_paths),
            "knowledge_errors": float(answer.error is not None),
            "knowledge_seconds": answer.seconds,
        }
        if answer.previous_run:
            metrics["knowledge_jaccard"] = (
                share(len(chosen & before), len(chosen | before)) if chosen | before else 1
            )
        return metrics

    def _folder(self, case: KnowledgeCase) -> Path:
        return Path(case.library) if case.library else knowledge_folder(self.yard, self.config.project)

    def _previous(self, case: KnowledgeCase) -> tuple[int | None, list[str]]:
        """The latest earlier run that answered this question, and what it chose."""
        for run in islice(runs(self.yard.settings, before=self.config.id), RUNS_LOOKED_BACK):
            if run.config.project == self.config.project and case.id in run.config.cases:
                answer = run.trial(case.id, 1).answer()
                if answer and not answer.error and run.case(case.id).question == case.question:
                    return run.config.id, answer.documents
        return None, []
