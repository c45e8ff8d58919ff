"""The `pools` section of the configuration. Defaults are those of `machine_pool.pools`."""

from collections import Counter
from typing import Annotated, Any, Literal, Self, get_args
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, model_validator

from testyard.core.fields import Duration, Section, Strings, as_list, matching

MAX_MACHINES = 20_000

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
DAYS = get_args(Weekday)
Share = Annotated[float, Field(ge=0, le=1)]
Day = Annotated[
    Weekday,
    BeforeValidator(lambda day: str(day)[:3].lower()),
]

MOST_UNITS = 10_000


def _counted(written: object) -> object:
    """A list of names asks for one of each."""
    names = as_list(written)
    if not isinstance(names, list):
        return written
    if not all(isinstance(name, str) for name in names):
        raise ValueError("list names, as in [analyser], or give counts, as in {analyser: 1, licence: 2}")
    return Counter(names)


ResourceName = Annotated[
    str, matching(r"[A-Za-z][A-Za-z0-9_-]{0,39}", "use up to 40 letters, digits, dashes and underscores")
]
Resources = Annotated[
    dict[ResourceName, Annotated[int, Field(ge=0, le=MOST_UNITS)]], BeforeValidator(_counted)
]


class MachineEntry(Section):
    """A machine in a YAML inventory. A bare word is its name and address."""

    name: str = ""
    address: str = ""
    user: str = ""
    port: int | None = None
    labels: Strings = []
    cpus: int | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _short_forms(cls, data: Any, handler: Any) -> Any:
        if isinstance(data, dict):
            data = {
                "address" if str(k).lower() in ("host", "hostname", "ip") else k: v for k, v in data.items()
            }
        return handler({"address": data} if isinstance(data, str) else data)


def listed(machines: object) -> object:
    """Lets people write machines as a mapping by name."""
    if not isinstance(machines, dict):
        return as_list(machines)
    bodies = {
        name: {"address": body} if isinstance(body, str) else body or {} for name, body in machines.items()
    }
    return [{"name": name, **body} if isinstance(body, dict) else body for name, body in bodies.items()]


class SshSettings(Section):
    user: str | None = None
    port: int | None = Field(None, ge=1, le=65535)
    key_file: str | None = None
    known_hosts: str | None = None
    config: str | None = None
    jump_host: str | None = None
    verify_host_keys: bool | None = None
    connect_timeout: Duration | None = None
    root: str | None = Field(None, pattern=r"^/.*[^/]$", description="Where working folders go on a machine")


class ProviderSettings(Section):
    acquire: str
    release: str
    retry_after: Duration | None = None


class QuotaSettings(Section):
    machines: int | None = Field(None, ge=0)
    cpus: int | None = Field(None, ge=0)
    borrow: bool | None = None


class HoldSettings(Section):
    share: Share | None = None
    longest: Duration | None = None
    extensions: int | None = Field(None, ge=0)
    remind_before: Duration | None = None
    time_zone: ZoneInfo | None = Field(None, description="By default, that of notifications")
    working_days: Annotated[list[Day], BeforeValidator(as_list), Field(min_length=1)] | None = None


class HealthSettings(Section):
    command: str | None = None
    every: Duration | None = None
    rest: Duration | None = None
    failures: int | None = Field(None, ge=2)
    share: Share | None = None


class SandboxSettings(Section):
    readable: Strings = []
    network: bool = False


class PoolSettings(Section):
    driver: Literal["local", "ssh"] | None = Field(
        None, description="By default `ssh`, unless machines are counted"
    )
    count: int | None = Field(None, ge=0, le=MAX_MACHINES, description="Also written `machines: 4`")
    machines: Annotated[list[MachineEntry], BeforeValidator(listed)] = []
    labels: Strings = Field([], description="For all of its declared machines")
    cpus: int | None = Field(None, ge=1, description="For declared machines that give none")
    ssh: SshSettings = Field(default_factory=SshSettings)
    provider: ProviderSettings | None = None
    quotas: dict[str, QuotaSettings] = Field({}, description="By project; `*` is for each of the others")
    borrow: bool = False
    resources: Resources = Field({}, description="How many there are of each shared device or licence")
    holds: HoldSettings = Field(default_factory=HoldSettings)
    health: Annotated[
        HealthSettings, BeforeValidator(lambda value: {"command": value} if isinstance(value, str) else value)
    ] = Field(default_factory=HealthSettings)
    sandbox: SandboxSettings = Field(default_factory=SandboxSettings)
    reset: str | None = None
    acquire_timeout: Duration | None = None
    clean_timeout: Duration | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _counted(cls, data: Any, handler: Any) -> Any:
        if isinstance(data, dict):
            number = {
                k for k, v in data.items() if str(k).lower() == "machines" and str(v).lstrip("-").isdigit()
            }
            data = {"count" if key in number else key: value for key, value in data.items()}
        return handler(data or {})

    @model_validator(mode="after")
    def _reachable(self) -> Self:
        if self.count and self.driver == "ssh" and not self.provider:
            raise ValueError("machines: SSH machines need addresses; list them, or name a provider")
        return self
