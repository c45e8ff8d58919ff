"""Checks a run's cases and models, all before any token is spent, and gives it a folder."""

import hashlib
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import diagnosis_agent
from diagnosis_agent.model_settings import ModelSettings
from testyard.core.sections.evaluation import Judge
from testyard.core.yard import Yard
from testyard.evaluation.agents import Layer
from testyard.evaluation.cases import Case, read_cases
from testyard.evaluation.code_layer import CodeLayer
from testyard.evaluation.diagnosis_layer import DiagnosisLayer
from testyard.evaluation.folders import EvaluationRun
from testyard.evaluation.judges import judge_settings
from testyard.evaluation.knowledge_layer import KnowledgeLayer
from testyard.evaluation.records import Config
from testyard_base.errors import BadInput

PROBLEMS_SHOWN = 50


@dataclass(frozen=True)
class RunRequest:
    """What is left out comes from the configuration."""

    paths: Sequence[Path] = ()
    only: Sequence[str] = ()
    held_out: bool = False
    without_a_model: bool = False
    judges: Sequence[str] = ()
    workers: int | None = None
    repeat: int | None = None
    pods: bool | None = None
    project: str | None = None
    label: str = ""
    key: str | None = None


def create_run(yard: Yard, request: RunRequest) -> EvaluationRun:
    config, cases = check_request(yard, request)
    return EvaluationRun.create(yard.settings, config, cases)


def check_request(yard: Yard, request: RunRequest) -> tuple[Config, list[Case]]:
    paths = request.paths or [yard.settings.path(path) for path in yard.settings.evaluation.cases]
    if not paths:
        raise BadInput("name the cases' files or folders, here or in evaluation.cases")
    found, problems = read_cases(paths)
    cases = {
        file: case
        for file, case in found.items()
        if case.held_out == request.held_out and (not request.only or case.id in request.only)
    }
    which = "held-out case" if request.held_out else "case that is not held out"
    chosen = [case.id for case in cases.values()]
    problems += [f"there is no {which} with the id {name!r}" for name in request.only if name not in chosen]
    if not cases and not problems:
        problems.append(f"{', '.join(map(str, paths))}: there is no {which} in a .json or .yaml file")
    config = _config(yard, request, chosen)
    check_cases(layers(yard, config), cases, problems)
    return config, list(cases.values())


def layers(yard: Yard, config: Config) -> dict[str, Layer[Any]]:
    return {
        "code": CodeLayer(yard, config),
        "knowledge": KnowledgeLayer(yard, config),
        "diagnosis": DiagnosisLayer(yard, config),
    }


def check_cases(
    by_kind: Mapping[str, Layer[Any]], cases: Mapping[Any, Case], known: Sequence[str] = ()
) -> None:
    """Names every problem at once. The keys of `cases` are what messages call them."""
    found = (
        f"{name}: {problem}" for name, case in cases.items() for problem in by_kind[case.kind].check(case)
    )
    if problems := [*known, *found]:
        more = [f"and {len(problems) - PROBLEMS_SHOWN} more"] if len(problems) > PROBLEMS_SHOWN else []
        raise BadInput("\n".join([*problems[:PROBLEMS_SHOWN], *more]))


def check_same_agent(yard: Yard, config: Config) -> None:
    """One run's scores must all be of one agent."""
    if config.model and config.model != yard.settings.model:
        raise BadInput(f"run {config.id} is of the model {config.model}; set TESTYARD_MODEL to that")
    if (config.agent, config.agent_settings) != (_agent_digest(), _agent_settings(yard, config.model)):
        raise BadInput(
            f"the agent's code or settings have changed since run {config.id} began; start a new run"
        )


def _config(yard: Yard, request: RunRequest, cases: list[str]) -> Config:
    settings = yard.settings.evaluation
    model = None if request.without_a_model else yard.settings.model
    pods = bool(model) and (settings.pods if request.pods is None else request.pods)
    if pods and not (yard.settings.agent.cluster and yard.settings.airflow.url):
        raise BadInput("pods: set agent.cluster and airflow.url, or run the cases as child processes")
    return Config(
        id=0,
        label=request.label,
        project=request.project or settings.project,
        started_at=time.time(),
        model=model,
        judges=_judges(yard, request, model),
        agent=_agent_digest(),
        agent_settings=_agent_settings(yard, model),
        pods=pods,
        workers=request.workers or settings.workers,
        repeat=request.repeat or settings.repeat,
        held_out=request.held_out,
        cases=cases,
        key=request.key,
    )


def _judges(yard: Yard, request: RunRequest, model: str | None) -> list[Judge]:
    """Those that are named, else those that are configured, else the agent's own model."""
    configured = {judge.model: judge for judge in yard.settings.evaluation.judges}
    if len(configured) < len(yard.settings.evaluation.judges):
        raise BadInput("evaluation.judges: a model is listed twice")
    names = request.judges or ((list(configured) or [model]) if model else [])
    judges = [configured.get(name) or Judge(model=name) for name in dict.fromkeys(names) if name]
    for judge in judges:
        judge_settings(yard.settings, judge)
    return judges


def _agent_digest() -> str:
    root, digest = Path(diagnosis_agent.__file__).parent, hashlib.sha256()
    for file in sorted(root.rglob("*")):
        if file.suffix in (".py", ".j2", ".npz"):
            digest.update(file.read_bytes())
    return digest.hexdigest()[:12]


def _agent_settings(yard: Yard, model: str | None) -> dict[str, Any]:
    settings = yard.settings
    if not model or (client := ModelSettings.from_env()) is None:
        return {"experiments": settings.code.experiments}
    return {
        **client.model_dump(include={"fallback", "context_tokens", "reply_tokens"}),
        **settings.code.model_dump(include={"experiments", "codemap_steps", "timeout", "cost_usd"}),
        "diagnosis": settings.agent.diagnosis.model_dump(exclude={"nightly_runs", "nightly_tokens"}),
    }
