"""A plan: suites that run together on a schedule."""

from typing import Annotated
from zoneinfo import ZoneInfo

from pydantic import Field, field_validator

from testyard.core.fields import Duration, Section, Strings, matching
from testyard.suites.suite import Priority

DagName = Annotated[
    str,
    matching(r"[\w.-]{1,100}", "it goes into a DAG's id, so use up to 100 letters, digits, '.', '_' and '-'"),
]


class Plan(Section):
    name: DagName
    schedule: str | None = Field(None, description="Five cron fields; without it, the plan runs on request")
    timezone: str = "UTC"
    suites: Strings = Field(min_length=1)
    branches: Strings = Field([], description="By default, the branch that each suite names")
    priority: Priority | None = None
    deadline: Duration | None = Field(None, description="Maintainers hear at once if a run will take longer")

    @field_validator("schedule")
    @classmethod
    def _is_cron(cls, schedule: str | None) -> str | None:
        from croniter import croniter

        if schedule and not (len(schedule.split()) in (1, 5) and croniter.is_valid(schedule)):
            raise ValueError(f'{schedule!r} is not a cron schedule; "0 2 * * *" means 02:00 every day')
        return schedule

    @field_validator("timezone")
    @classmethod
    def _is_zone(cls, name: str) -> str:
        try:
            ZoneInfo(name)
        except LookupError, ValueError, OSError:
            raise ValueError(f"{name!r} is not a time zone; write one such as Europe/Berlin") from None
        return name
