"""The `agent` section of the configuration."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from testyard.core.fields import Duration, Section

Quantity = Annotated[str, Field(pattern=r"^\d+(\.\d+)?(m|[kMGT]|[KMGT]i)?$", coerce_numbers_to_str=True)]
ProbeName = Annotated[str, Field(pattern=r"^[\w-]{1,40}$")]


class Toleration(Section):
    key: str | None = None
    operator: Literal["Equal", "Exists"] = "Equal"
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None


class PodProfile(Section):
    image: str
    cpu: Quantity = "500m"
    memory: Quantity = "1Gi"
    disk: Quantity = "10Gi"
    node_selector: dict[str, str] = {}
    tolerations: list[Toleration] = []
    pull_secret: str | None = None
    seccomp: str | None = Field(None, description="A profile on the node that allows user namespaces")


class ClusterSettings(Section):
    profiles: dict[str, PodProfile] = Field(description="`default`, a kind of task, or any name")
    kubeconfig: str | None = Field(None, description="Unset, the service account of Testyard's own pod")
    context: str | None = None
    namespace: str = "default"
    api_url: str | None = Field(None, description="Where pods reach the API, if not at `api_url`")
    model_secret: str | None = Field(None, description="A Kubernetes Secret with the key OPENAI_API_KEY")
    start_within: Duration = 300

    @model_validator(mode="after")
    def _has_a_default(self) -> Self:
        if "default" not in self.profiles:
            raise ValueError("profiles needs one named `default`")
        return self


class DiagnosisSettings(Section):
    converge_turns: int = Field(10, gt=0)
    converge_calls: int = Field(20, gt=0)
    finalize_turns: int = Field(15, gt=0)
    finalize_calls: int = Field(30, gt=0)
    timeout: Duration = 600
    tokens: int = Field(500_000, gt=0)
    cost_usd: float = Field(2, gt=0)
    workers: int = Field(0, ge=0, le=8, description="From 2, a failure on several machines is forked")
    nightly_runs: int = Field(50, ge=0, description="Automatic runs in any 24 hours")
    nightly_tokens: int = Field(5_000_000, ge=0)


class AgentSettings(Section):
    lease: Duration = 30
    renew_every: Duration = 10
    max_attempts: int = Field(3, gt=0)
    backoff: Duration = Field(5, description="Before the second attempt; it doubles after that")
    concurrency: int = Field(2, gt=0, description="Runs at once in each worker, or in Airflow")
    diagnosis: DiagnosisSettings = Field(default_factory=DiagnosisSettings)
    send_source: bool = Field(True, description="Whether the model may be shown the repository's code")
    probes: dict[ProbeName, str] = Field({}, description="More read-only commands, by name")
    cluster: ClusterSettings | None = None

    @model_validator(mode="after")
    def _renews_in_time(self) -> Self:
        if self.renew_every >= self.lease:
            raise ValueError("renew_every must be shorter than lease")
        return self
