"""The control plane's side of a diagnosis: its case, the answers to its questions, and its report."""

import logging
from pathlib import Path
from typing import Any

from sqlalchemy import Connection

from diagnosis_agent.diagnose.case import SOURCE_QUESTIONS, Case, Code, RunProbe, SearchVerdicts, report_of
from diagnosis_agent.diagnose.logs import EVIDENCE_BYTES, EVIDENCE_BYTES_BESIDE_CODE, Logs
from diagnosis_agent.diagnose.source import Source
from diagnosis_agent.protocol import Ending
from machine_pool.debugging import QUESTIONS
from testyard.agent_tasks.attempt import Attempt, answering_model, load_attempt
from testyard.agent_tasks.kinds import Kind
from testyard.agent_tasks.states import State
from testyard.batches.batch import load_setup
from testyard.batches.files import files_of, is_kept, keep_text
from testyard.batches.secrets import masker_of
from testyard.core.actor import SYSTEM
from testyard.core.yard import Yard
from testyard.diagnoses.automatic import OVER_BUDGET, budget_left
from testyard.diagnoses.code import failing_test
from testyard.diagnoses.holds import hold
from testyard.diagnoses.probes import probe_commands, run_probe
from testyard.diagnoses.snapshots import Snapshot, told
from testyard.git import repositories
from testyard.knowledge.references import knowledge_for
from testyard.triage.clusters import hold_cluster
from testyard.triage.diagnoses import record_by_rules, record_diagnosis
from testyard.triage.logs import local_paths
from testyard.triage.past_verdicts import similar_verdicts
from testyard_base.errors import BadInput, Conflict
from testyard_base.git import find_commit, git
from testyard_base.masking import Masker

log = logging.getLogger(__name__)

RUNBOOK_CHARACTERS = 12_000
MOST_COMMITS = 50


class DiagnosisKind(Kind):
    profile = "diagnose"

    def prepare(self, yard: Yard, attempt: Attempt, inputs: Path) -> dict[str, Any]:
        """No log is copied: the agent asks for the lines that it wants."""
        with yard.store.read() as conn:  # the runs queued before this one have spent tokens since
            if attempt.started_by == SYSTEM.name and budget_left(yard, conn).tokens <= 0:
                raise Conflict(OVER_BUDGET)
        inquiry = _Inquiry(yard, attempt)
        inquiry.archive_failure_text()
        return inquiry.case().model_dump(mode="json")

    def answer(self, yard: Yard, attempt: Attempt, name: str, arguments: dict[str, Any]) -> Any:
        inquiry = _Inquiry(yard, attempt)
        match name:
            case "probe":
                return inquiry.probe(RunProbe(**arguments))
            case "search_verdicts":
                return inquiry.verdicts(SearchVerdicts(**arguments))
            case "recent_commits":
                return inquiry.commits()
        if name in (*SOURCE_QUESTIONS, "check_source"):
            if (source := inquiry.source()) is None:
                raise Conflict("The source is not available to this diagnosis.")
            return source.answer(name, **arguments)
        return inquiry.logs().answer(name, **arguments)

    def finish(self, yard: Yard, conn: Connection, attempt: Attempt, ending: Ending) -> None:
        batch_id, cluster_id = _subject(attempt)
        rules = Snapshot(**attempt.spec).rules
        report = report_of(ending, rules, answering_model(conn, attempt.id))
        report.crash = rules.crash
        if report.model:
            record_diagnosis(yard, conn, cluster_id, report, batch_id=batch_id, attempt_id=attempt.id)
        elif attempt.started_by == SYSTEM.name:
            record_by_rules(yard, conn, batch_id, [(hold_cluster(conn, cluster_id), report)])
        if report.machine.action == "preserve":
            hold(conn, batch_id, cluster_id, report.machine.reason)


class _Inquiry:
    def __init__(self, yard: Yard, attempt: Attempt) -> None:
        self.yard, self.attempt, self.snapshot = yard, attempt, Snapshot(**attempt.spec)
        self.batch_id, cluster_id = _subject(attempt)
        self.failure_file = f"failures/cluster-{cluster_id}.txt"

    def archive_failure_text(self) -> None:
        """A report's stack trace is often in no log, and only a file can be cited."""
        if (text := self.snapshot.failure_text) and not is_kept(self.yard, self.batch_id, self.failure_file):
            keep_text(self.yard, self.batch_id, self.failure_file, text, kind="artifact", machine="", role="")

    def case(self) -> Case:
        snapshot, logs = self.snapshot, self.logs(probes=False)
        machines = sorted({log.machine for log in snapshot.logs})
        has_stacks = any(log.name.endswith(("/crashes.log", "/stacks.log")) for log in snapshot.logs)
        answerable = {
            "compare_with_last_pass": logs.baselines,
            "search_verdicts": True,
            "recent_commits": snapshot.repository and snapshot.commit,
            "probe": machines,
        }
        runbooks = knowledge_for(
            self.yard, self.attempt.project, self.attempt.title, max_chars=RUNBOOK_CHARACTERS
        )
        code = self.code()
        shows_code = code and (code.suspects or code.test)
        return Case(
            logs=list(logs.files),
            evidence=logs.evidence(EVIDENCE_BYTES_BESIDE_CODE if shows_code else EVIDENCE_BYTES),
            code=code,
            rules=snapshot.rules,
            snapshot=snapshot.facts,
            past_verdicts=snapshot.past_verdicts,
            runbooks=runbooks.render(),
            hint=self.attempt.request,
            questions=[name for name, possible in answerable.items() if possible],
            machines=machines,
            probes=[*QUESTIONS * has_stacks, *probe_commands(self.yard)],
            pace=snapshot.pace,
            workers=self.yard.settings.agent.diagnosis.workers if len(snapshot.logs) > 1 else 0,
        )

    def logs(self, *, probes: bool = True) -> Logs:
        with self.yard.store.read() as conn:
            failure = {file.name: file.key for file in files_of(conn, self.batch_id, name=self.failure_file)}
            probed = files_of(conn, self.batch_id, kind="probe") if probes else []
        logs = {log.name: log.key for log in self.snapshot.logs}
        keys: dict[str, str | None] = {**failure, **logs, **{file.name: file.key for file in probed}}
        baselines = {log.name: log.last_passing_key for log in self.snapshot.logs}
        files, passing = self._inside_the_archive(keys), self._inside_the_archive(baselines)
        focus = self.snapshot.focus or [self.attempt.title]
        return Logs(files, passing, focus=focus, elsewhere=self.snapshot.elsewhere)

    def code(self) -> Code | None:
        if (source := self.source()) is None:
            return None
        test = failing_test(source, self.snapshot.failure) if self.snapshot.failure else ""
        suspects = [s.model_copy(update={"hunk": source.masker.mask(s.hunk)}) for s in self.snapshot.suspects]
        return Code(suspects=suspects, test=test)

    def source(self) -> Source | None:
        """The batch's own repository at the commit that it tested, if the model may see it."""
        repository, commit = self.snapshot.repository, self.snapshot.commit
        if not (repository and commit and self.yard.settings.agent.send_source):
            return None
        with self.yard.store.read() as conn:
            setup = load_setup(conn, self.batch_id)
        try:
            masker = masker_of(self.yard.settings, vars(setup))
            folder = repositories.mirror(self.yard, repository, having=commit)
        except BadInput as error:  # the logs may still decide
            log.warning("batch %d is diagnosed without its source: %s", self.batch_id, error)
            return None
        good = self.snapshot.last_good_commit
        return Source(folder, commit, good and find_commit(folder, good), masker)

    def probe(self, question: RunProbe) -> str:
        name, origin = run_probe(self.yard, self.batch_id, question.machine, question.probe, self._is_wanted)
        return f"{origin}\n{self.logs().answer('read_log', file=name, lines=10**6, times=True)}"

    def verdicts(self, question: SearchVerdicts) -> str:
        with self.yard.store.read() as conn:
            found = similar_verdicts(conn, self.attempt.project, question.query, 10)
        return "\n".join(map(told, found)) or "No past verdict matches."

    def commits(self) -> str:
        repository, commit, good = (
            self.snapshot.repository,
            self.snapshot.commit,
            self.snapshot.last_good_commit,
        )
        if not (repository and commit):
            return "This batch tested no repository."
        if commit == good:
            return "None: the last good run was of this same commit."
        folder = repositories.mirror(self.yard, repository, having=commit)
        shape = (f"--max-count={MOST_COMMITS + 1}", "--format=%x00%h %as %an: %s", "--stat=120,90,12")
        listed = git(folder, "log", *shape, "--end-of-options", f"{good}..{commit}" if good else commit)
        commits = listed.encode(errors="replace").decode().split("\0")[1:]
        heading = "Since the last good run:\n" if good else "No good run is known. The latest commits:\n"
        cut = f"\n[truncated: only the latest {MOST_COMMITS}]" if len(commits) > MOST_COMMITS else ""
        return heading + Masker().mask("".join(commits[:MOST_COMMITS])) + cut

    def _inside_the_archive(self, keys: dict[str, str | None]) -> dict[str, Path]:
        """Without any file that is reached through a link."""
        paths = local_paths(self.yard, keys)
        return {name: path for name, path in paths.items() if not _crosses_a_link(path, keys[name] or "")}

    def _is_wanted(self) -> bool:
        with self.yard.store.read() as conn:
            attempt = load_attempt(conn, self.attempt.id)
        return attempt.state is State.RUNNING and not attempt.stop_requested_at


def _crosses_a_link(path: Path, key: str) -> bool:
    return any(part.is_symlink() for part in (path, *path.parents[: key.count("/")]))


def _subject(attempt: Attempt) -> tuple[int, int]:
    assert attempt.batch_id and attempt.cluster_id
    return attempt.batch_id, attempt.cluster_id


KIND = DiagnosisKind()
