"""The `notifications` section of the configuration."""

import re
from typing import Annotated, Self
from zoneinfo import ZoneInfo

from pydantic import AnyHttpUrl, BeforeValidator, Field, model_validator

from testyard.core.fields import Duration, SecretReference, Section, Strings, as_list

_MAIL_ADDRESS = re.compile(r"[\w.+'-]{1,64}@[\w.-]{1,190}")


class OwnerRule(Section):
    tests: Strings = Field(description="Glob patterns for whole test names, or modules")
    owner: str
    projects: Strings = ["*"]


class Webhook(Section):
    url: AnyHttpUrl
    secret: SecretReference
    kinds: Strings = ["batch.finished"]
    projects: Strings = ["*"]


class NotificationSettings(Section):
    recipients: dict[str, Annotated[list[SecretReference], BeforeValidator(as_list)]] = Field(
        {}, description="Each person's or team's Apprise URLs"
    )
    mail: SecretReference | None = Field(None, description="An Apprise mail URL, for owners named by address")
    maintainers: Strings = []
    owners: list[OwnerRule] = Field([], description="The first rule that matches a test names its owner")
    digest_hour: int = Field(8, ge=0, le=23)
    time_zone: ZoneInfo = ZoneInfo("UTC")
    webhooks: dict[str, Webhook] = {}

    tries: int = Field(16, ge=1, description="Then an event is parked as dead")
    first_retry: Duration = Field(5, description="Doubles with each failure, up to an hour")
    lease: Duration = Field(30, description="Then another worker takes over a delivery")

    @model_validator(mode="after")
    def _check_maintainers(self) -> Self:
        for name in self.maintainers:
            if not self.addresses(name):
                raise ValueError(f"maintainer {name!r} cannot be reached; add them to `recipients`")
        return self

    def addresses(self, name: str) -> list[str]:
        """`NAME#2` for a recipient's second URL, `NAME#mail` for mail. Neither holds a secret."""
        wanted = name.strip().casefold()
        for known, urls in self.recipients.items():
            if known.casefold() == wanted:
                return [f"{known}#{number}" for number, _ in enumerate(urls, 1)]
        return [f"{wanted}#mail"] if self.mail and _MAIL_ADDRESS.fullmatch(wanted) else []
