"""The `evaluation` section of the configuration."""

from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from testyard.core.fields import Duration, SecretReference, Section, Strings, as_list


class Judge(Section):
    model: str = Field(min_length=1)
    base_url: str | None = Field(None, description="Unset, the agent's own endpoint and key")
    api_key: SecretReference | None = None
    input_price: float | None = Field(None, ge=0, description="Dollars for a million tokens")
    output_price: float = Field(0, ge=0)


def _judges(written: object) -> object:
    listed = as_list(written)
    if not isinstance(listed, list):
        return listed
    return [{"model": judge} if isinstance(judge, str) else judge for judge in listed]


def _cron(schedule: str) -> str:
    from croniter import croniter

    if not croniter.is_valid(schedule):
        raise ValueError(f"{schedule!r} is no cron line; write one such as '0 3 * * *'")
    return schedule


class Gates(Section):
    """How much worse than its baseline a run may be."""

    quality: float = Field(0.02, ge=0, description="The fall in a metric's mean over the cases")
    case: float = Field(0.5, ge=0, description="The fall in a metric of any one case")
    cost: float = Field(0.2, ge=0, description="The rise in tokens or dollars, as a share")
    latency: float = Field(0.5, ge=0, description="The rise in the mean time to answer, as a share")
    latency_noise: Duration = Field(5, description="A smaller rise than this always passes")


class EvaluationSettings(Section):
    cases: Strings = Field([], description="Files or folders. Naming any turns the nightly DAG on")
    project: str = "default"
    runs: str | None = Field(None, description="The folder of runs; by default `evaluations` in the home")
    workers: int = Field(2, ge=1, le=64)
    repeat: int = Field(1, ge=1, le=100)
    pods: bool = False
    judges: Annotated[list[Judge], BeforeValidator(_judges)] = []
    schedule: Annotated[str, AfterValidator(_cron)] = Field("0 3 * * *", description="In UTC")
    baseline: str | None = Field(None, description="What the nightly run is compared with")
    gates: Gates = Field(default_factory=Gates)
