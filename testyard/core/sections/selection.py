"""The `selection` section of the configuration."""

from pydantic import Field

from testyard.core.fields import Duration, Section


class SelectionSettings(Section):
    percent: float = Field(10, gt=0, le=100, description="Of the catalogue, when no limit is set")
    widened_percent: float = Field(25, gt=0, le=100, description="The same, if no rule covers a changed file")
    min_tests: int = Field(20, ge=1, description="No percentage comes to fewer tests")
    max_tests: int | None = Field(None, ge=1)
    max_time: Duration | None = Field(None, description="The sum of the tests' past durations")

    bisection_priority: int = Field(-100, ge=-1000, le=1000)
    bisection_width: int = Field(7, ge=1, le=63, description="The most commits tried at once")
