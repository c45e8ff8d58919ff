"""The configuration: `testyard.yaml`, overridden by `TESTYARD_*` variables (`__` steps into a section)."""

import os
from itertools import takewhile
from pathlib import Path
from typing import Annotated

from platformdirs import user_data_path
from pydantic import AfterValidator, ByteSize, Field
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict, SettingsError

from testyard.core.fields import Duration, SecretReference, Section, Strings
from testyard.core.sections.access import AccessSettings
from testyard.core.sections.agent import AgentSettings
from testyard.core.sections.code import CodeSettings
from testyard.core.sections.evaluation import EvaluationSettings
from testyard.core.sections.forges import ForgeSettings
from testyard.core.sections.notifications import NotificationSettings
from testyard.core.sections.pools import PoolSettings
from testyard_base.errors import BadInput
from testyard_base.yaml_files import explained, read_yaml

CONFIG_NAME = "testyard.yaml"


class SelectionSettings(Section):
    percent: float = Field(10, gt=0, le=100, description="Of the catalogue, when no limit is set")
    widened_percent: float = Field(25, gt=0, le=100, description="The same, if no rule covers a changed file")
    min_tests: int = Field(20, ge=1, description="No percentage comes to fewer tests")
    max_tests: int | None = Field(None, ge=1)
    max_time: Duration | None = Field(None, description="The sum of the tests' past durations")

    bisection_priority: int = Field(-100, ge=-1000, le=1000)
    bisection_width: int = Field(7, ge=1, le=63, description="The most commits tried at once")
    prove: bool = Field(True, description="Bisects each new cluster on idle machines")
    proof_budget: Duration = 4 * 3600  # the time that those batches may run in a day, in each project


class TriageSettings(Section):
    quiet_after: Duration = 14 * 86400  # a cluster unseen for this long leaves the inbox
    longest_quarantine: Duration = 90 * 86400


class ArchiveSettings(Section):
    url: str | None = Field(None, description="A folder or any fsspec URL; by default a folder in the home")
    retention: Duration = 30 * 86400
    min_free: ByteSize = Field(ByteSize(200_000_000), description="Admission pauses below this much room")


class AirflowSettings(Section):
    url: str | None = Field(None, description="Airflow's API server; unset, the worker drives batches itself")
    public_url: str | None = Field(None, description="Where people's links lead, if not to `url`")
    username: str = "testyard"
    password: SecretReference = Field("env:TESTYARD_AIRFLOW_PASSWORD", description="A secret reference")


class BatchSettings(Section):
    lease: Duration = 30
    poll: Duration = Field(2, description="Between looks at a waiting or running batch")
    abandoned_after: Duration = Field(60, description="Then the worker takes over from a silent caller")
    unreachable_grace: Duration = 600
    diagnosis_window: Duration = Field(600, description="How long machines wait for the agent")


class Ports(Section):
    """What `testyard up` tries first. It takes any free port in place of 0 or a busy one."""

    workbench: int = Field(8501, ge=0, le=65535)
    api: int = Field(8470, ge=0, le=65535)
    airflow: int = Field(8080, ge=0, le=65535)


class Settings(BaseSettings, Section):
    model_config = SettingsConfigDict(
        env_prefix="TESTYARD_", env_nested_delimiter="__", env_ignore_empty=True, extra="forbid", frozen=True
    )

    home: Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())] = Field(
        default_factory=lambda: user_data_path("testyard")
    )
    config: Path | None = Field(None, description="The file that these settings came from")
    store: str | None = Field(None, description="An SQLAlchemy URL; by default SQLite in the home")
    model: str | None = Field(None, description="Only ever from TESTYARD_MODEL, which agents read too")
    suites: Strings = ["suites"]
    plans: Strings = ["plans"]
    workbench_url: str = "http://127.0.0.1:8501"
    api_url: str = "http://127.0.0.1:8470"

    ports: Ports = Field(default_factory=Ports)
    archive: ArchiveSettings = Field(default_factory=ArchiveSettings)
    airflow: AirflowSettings = Field(default_factory=AirflowSettings)
    batches: BatchSettings = Field(default_factory=BatchSettings)
    pools: dict[str, PoolSettings] = {}
    triage: TriageSettings = Field(default_factory=TriageSettings)
    agent: AgentSettings = Field(default_factory=AgentSettings)
    code: CodeSettings = Field(default_factory=CodeSettings)
    selection: SelectionSettings = Field(default_factory=SelectionSettings)
    evaluation: EvaluationSettings = Field(default_factory=EvaluationSettings)
    forges: dict[str, ForgeSettings] = {}
    access: AccessSettings = Field(default_factory=AccessSettings)
    notifications: NotificationSettings = Field(default_factory=NotificationSettings)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    def path(self, written: str | Path) -> Path:
        """A path from the configuration, which is relative to the configuration's own folder."""
        return (self.config.absolute().parent if self.config else self.home) / Path(written).expanduser()

    def environment(self) -> dict[str, str]:
        """The variables that make another process find these settings."""
        config = {"TESTYARD_CONFIG": str(self.config.absolute())} if self.config else {}
        return {"TESTYARD_HOME": str(self.home), **config}


def default_home() -> Path:
    return Path(os.environ.get("TESTYARD_HOME") or user_data_path("testyard")).expanduser().absolute()


def find_config() -> Path | None:
    if named := os.environ.get("TESTYARD_CONFIG"):
        return Path(named)
    folders = (*_up_to_the_repository(Path.cwd()), default_home())
    return next((path for folder in folders if (path := folder / CONFIG_NAME).is_file()), None)


def _up_to_the_repository(folder: Path) -> list[Path]:
    """Stops at another user's folder, such as /tmp, because a configuration can run commands."""
    way = [folder, *takewhile(lambda parent: parent.stat().st_uid == os.getuid(), folder.parents)]
    root = next((depth for depth, each in enumerate(way) if (each / ".git").exists()), 0)
    return way[: root + 1]


def load_settings() -> Settings:
    config = find_config()
    written = (read_yaml(config) if config else None) or {}
    if not isinstance(written, dict):
        raise BadInput(f"{config}: should be lines of the form `key: value`")
    if "model" in written:
        raise BadInput(
            f"{config}: model: set TESTYARD_MODEL instead, beside OPENAI_BASE_URL and OPENAI_API_KEY"
        )
    try:
        with explained(config or "environment"):
            return Settings(**{**{str(key): value for key, value in written.items()}, "config": config})
    except SettingsError as error:
        raise BadInput(f"environment: {error}; write a list or a section as JSON") from None
