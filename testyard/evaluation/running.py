"""Takes a run to its end. Each step leaves a file, so a resumed run pays for nothing twice."""

import threading
import time
import traceback
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, as_completed

from diagnosis_agent.protocol import Usage
from testyard.core.actor import Actor, Role
from testyard.core.yard import Yard
from testyard.evaluation.agents import Agents, Interrupted
from testyard.evaluation.cases import Case, CodeCase
from testyard.evaluation.files import write_json
from testyard.evaluation.folders import EvaluationRun, TrialFolder
from testyard.evaluation.judges import Judging, judge_settings, leaf_scores
from testyard.evaluation.planning import check_cases, check_same_agent, layers
from testyard.evaluation.records import Answer, Result, Summary, Vote
from testyard.evaluation.rubric import leaves, rubric_metrics
from testyard_base.errors import YardError

SUMMARY_SECONDS = 10


class TrialRunner:
    def __init__(self, yard: Yard, actor: Actor, run: EvaluationRun) -> None:
        actor.require(Role.DEVELOPER, run.config.project)
        check_same_agent(yard, run.config)
        self._run, self._stopping = run, threading.Event()
        self._layers = layers(yard, run.config)
        self._agents = Agents(yard, actor, run.config.pods, self._stopping)
        self._judges = [judge_settings(yard.settings, judge) for judge in run.config.judges]

    def finish(self, tell: Callable[[Result], object] = lambda _: None, *, again: bool = False) -> Summary:
        """Does the trials that are not done and, `again`, those whose answer or judge failed."""
        run = self._run
        with run.locked():
            due = [(name, trial) for name, trial in run.trials() if _is_due(trial, again)]
            cases = {name: run.case(name) for name in dict(due)}
            check_cases(self._layers, cases)
            try:
                self._in_parallel([(cases[name], trial) for name, trial in due], tell)
            finally:
                summary = run.sum_up()
        return summary

    def stop(self) -> None:
        self._stopping.set()
        self._agents.stop_all()

    def _in_parallel(self, due: list[tuple[Case, TrialFolder]], tell: Callable[[Result], object]) -> None:
        summed_at = time.monotonic()
        with ThreadPoolExecutor(self._run.config.workers) as pool:
            try:
                for future in as_completed([pool.submit(self._try, *each) for each in due]):
                    tell(future.result())
                    if time.monotonic() > summed_at + SUMMARY_SECONDS:
                        self._run.sum_up()
                        summed_at = time.monotonic()
            except BaseException:
                self.stop()
                raise

    def _try(self, case: Case, trial: TrialFolder) -> Result:
        self._go_on()
        if (earlier := trial.result()) and earlier.error:
            for file in (trial.task, trial.rubric, trial.output):
                file.unlink(missing_ok=True)
        trial.metrics.unlink(missing_ok=True)
        answer = trial.answer() or self._answer(case, trial)
        metrics, votes = self._layers[case.kind].score(case, answer, trial), []
        if isinstance(case, CodeCase) and case.rubrics and self._judges:
            votes = self._judge(case, answer, trial) if answer.text else []
            scores = leaf_scores(votes) if answer.text else {leaf.id: 0.0 for leaf in leaves(case.rubrics)}
            metrics |= rubric_metrics(case.rubrics, scores)
        result = Result(
            case=case.id,
            repeat=trial.repeat,
            kind=case.kind,
            fingerprint=case.fingerprint(),
            error=answer.error,
            judge_errors=sum(vote.score is None for vote in votes),
            metrics=metrics,
            leaves=leaf_scores(votes),
            generation=answer.usage,
            judging=sum((vote.usage for vote in votes), Usage()),
            seconds=answer.seconds,
        )
        write_json(trial.metrics, result)
        return result

    def _answer(self, case: Case, trial: TrialFolder) -> Answer:
        try:
            answer = self._layers[case.kind].answer(case, trial, self._agents)
        except Interrupted:
            raise
        except Exception as error:  # one case must not end the run
            self._go_on()  # Ctrl-C also reaches the programs that an answer starts
            trial.note(traceback.format_exc())
            answer = Answer(error=str(error) if isinstance(error, YardError) else repr(error))
        write_json(trial.output, answer)
        return answer

    def _judge(self, case: CodeCase, answer: Answer, trial: TrialFolder) -> list[Vote]:
        votes = {(vote.judge, vote.leaf): vote for vote in trial.votes()}
        for judge in self._judges:
            judging = Judging(judge, case.question, answer.text)
            for leaf in leaves(case.rubrics):
                if (earlier := votes.get((judge.name, leaf.id))) is None or earlier.score is None:
                    self._go_on()
                    vote = judging.vote(leaf)
                    votes[judge.name, leaf.id] = _after(earlier, vote) if earlier else vote
                    write_json(trial.rubric, list(votes.values()))
        return list(votes.values())

    def _go_on(self) -> None:
        if self._stopping.is_set():
            raise Interrupted


def _is_due(trial: TrialFolder, again: bool) -> bool:
    result = trial.result()
    return result is None or (again and bool(result.error or result.judge_errors))


def _after(failed: Vote, vote: Vote) -> Vote:
    return vote.model_copy(
        update={"replies": failed.replies + vote.replies, "usage": failed.usage + vote.usage}
    )
