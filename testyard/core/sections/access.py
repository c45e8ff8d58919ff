"""The `access` section of the configuration."""

from typing import Self

from pydantic import Field, field_validator, model_validator

from testyard.core.actor import Role
from testyard.core.fields import Duration, SecretReference, Section, Strings


class Grant(Section):
    role: Role
    projects: Strings = Field(description='Names, or "*" for every project')
    groups: Strings = []
    users: Strings = Field([], description="Subjects, Entra ID's object ids, or verified mail addresses")

    @field_validator("role", mode="before")
    @classmethod
    def _in_any_case(cls, role: object) -> object:
        return role.strip().lower() if isinstance(role, str) else role

    @model_validator(mode="after")
    def _names_someone(self) -> Self:
        if not self.groups and not self.users:
            raise ValueError("a grant needs `groups` or `users`")
        return self


class OidcSettings(Section):
    issuer: str = Field(pattern=r"^https?://")
    client_id: str
    client_secret: SecretReference
    audiences: Strings = Field([], description="What the API accepts as `aud`, beside the client id")
    scopes: Strings | None = Field(
        None, description="By default the usual three, and `groups` if it is offered"
    )
    name_claim: str = "preferred_username"
    group_claims: Strings = Field(["groups", "roles", "realm_access.roles"], description="Dots step inside")
    session: Duration = Field(12 * 3600, description="Then the workbench asks for a new sign-in")
    grants: list[Grant] = []

    @property
    def discovery_url(self) -> str:
        return f"{self.issuer.rstrip('/')}/.well-known/openid-configuration"


class AccessSettings(Section):
    oidc: OidcSettings | None = None
    airflow_projects: Strings | None = Field(None, description="By default, those of the configured suites")
    untrusted_uploaders: Strings = Field([], description="Tokens whose uploads count for no branch")
    requests_per_minute: int = Field(6000, ge=1, description="For each identity, at each API process")
