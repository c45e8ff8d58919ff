import json
import shutil

import pytest
import yaml

from failure_analysis.diagnosis import Verdict
from tests.support.diagnoses import LOG, report
from tests.support.evaluations import evaluate
from tests.support.model_server import call, said, status
from tests.support.nights import DEVELOPER, crashed, night, overflowed
from testyard.core.actor import SYSTEM
from testyard.evaluation.export import export_cases
from testyard.triage.details import show_cluster
from testyard.triage.verdicts import give_verdict
from testyard_base.errors import BadInput

pytestmark = pytest.mark.process


def write_knowledge_case(folder, relevance):
    (folder / "library").mkdir()
    for name in ("disks", "mounts", "dns"):
        (folder / f"library/{name}.md").write_text(f"# {name}\n\nAll about {name}.\n")
    case = {
        "kind": "knowledge",
        "library": "library",
        "question": "Why are disks full?",
        "relevance": relevance,
    }
    (folder / "disks.yaml").write_text(yaml.safe_dump(case))
    return folder / "disks.yaml"


def test_retrieval_is_scored_by_grade_and_against_the_previous_run(model, yard, tmp_path):
    case = write_knowledge_case(tmp_path, {"disks.md": 3, "mounts.md": 2, "dns.md": 1})

    def metrics(**options):
        [result] = evaluate(yard, case, **options)[1].results
        assert result.metrics.pop("knowledge_seconds") > 0
        return {name.removeprefix("knowledge_"): value for name, value in result.metrics.items()}

    clean = {"invalid_paths": 0, "errors": 0}
    assert metrics(without_a_model=True) == {"precision": 1, "recall": 0.5, "f1": 2 / 3, **clean}
    model.script = [{"paths": ["disks.md", "dns.md", "invented.md"]}]
    halves = dict.fromkeys(("precision", "recall", "f1", "jaccard"), 0.5)
    assert metrics() == halves | {"invalid_paths": 1, "errors": 0}
    model.script = [status(401)]
    assert metrics() == dict.fromkeys(halves, 0) | {"invalid_paths": 0, "errors": 1}


def test_a_judgement_of_a_document_that_is_gone_is_named(yard, tmp_path):
    with pytest.raises(BadInput, match=r"disks.yaml: relevance: .* has no gone.md"):
        evaluate(yard, write_knowledge_case(tmp_path, {"gone.md": 3}))


def rule(yard, cluster, verdict, note):
    give_verdict(
        yard, DEVELOPER, cluster.id, show_cluster(yard, SYSTEM, cluster.id).cluster.version, verdict, note
    )


def judged_nights(yard):
    """The second cluster's verdict has one from before its failure, and one from after."""
    (earlier,) = night(yard, overflowed("test_date"), log=LOG)
    rule(yard, earlier, Verdict.TEST_BUG, "page verdict from before")
    (cluster,) = night(yard, crashed("test_read"), log=LOG, suite="pager")
    rule(yard, earlier, Verdict.FLAKY, "page verdict from after")
    rule(yard, cluster, Verdict.INFRASTRUCTURE, "page verdict of its own")
    return earlier, cluster


def test_verdicts_replay_with_no_later_one_in_sight(model, any_yard, tmp_path, cli):
    _, cluster = judged_nights(any_yard)
    done = cli("eval", "export", "exported", "--project", "db", "--json")
    assert json.loads(done.stdout) == {"cases": ["cluster-2", "cluster-1"], "skipped": []}
    shutil.rmtree(any_yard.settings.home / "archive")
    standing = show_cluster(any_yard, SYSTEM, cluster.id).diagnoses

    wrong = {"verdict": "product_bug", "confidence": 0.9}
    model.script = [call("search_verdicts", query="page verdict"), report(line=99, **wrong), report(**wrong)]
    run, summary = evaluate(any_yard, tmp_path / "exported", only=["cluster-2"], project="db")

    shown = said(model.requests[-1])
    assert "from before" in shown and "from after" not in shown and "of its own" not in shown
    [result] = summary.results
    assert {name: value for name, value in result.metrics.items() if name.startswith("diagnosis")} == {
        "diagnosis_accuracy": 0,
        "diagnosis_inconclusive": 0,
        "diagnosis_confidently_wrong": 1,
        "diagnosis_citation_validity": 0.5,
    }
    assert result.metrics["rules_accuracy"] == 0 and run.trial("cluster-2", 1).answer().rules.model is None
    assert show_cluster(any_yard, SYSTEM, cluster.id).diagnoses == standing
    assert not [path for path in (any_yard.settings.home / "archive").rglob("*") if path.is_file()]


def test_an_agent_that_fails_earns_nothing_from_the_rules(model, yard, tmp_path):
    (tmp_path / "build.log").write_text("writing\nOSError: [Errno 28] No space left on device\n")
    case = {
        "kind": "diagnosis",
        "question": "Full",
        "verdict": "infrastructure",
        "logs": {"log": "build.log"},
    }
    (tmp_path / "full.json").write_text(json.dumps(case))
    model.script = [status(401)]
    [result] = evaluate(yard, tmp_path)[1].results
    assert result.error and (result.metrics["diagnosis_accuracy"], result.metrics["rules_accuracy"]) == (0, 1)
    assert result.metrics["rules_citation_validity"] == result.metrics["diagnosis_inconclusive"] == 1


def test_a_verdict_whose_logs_have_expired_is_skipped_by_name(yard, tmp_path):
    judged_nights(yard)
    yard.archive.remove("1")
    exported = export_cases(yard, "db", tmp_path, 10)
    assert exported.cases == ["cluster-2"] and exported.skipped[0].startswith("cluster 1: ")
