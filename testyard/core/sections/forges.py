"""The `forges` section of the configuration: an entry for each repository on GitLab or GitHub."""

import re
from typing import Literal, Self
from urllib.parse import urlsplit

from pydantic import Field, field_validator, model_validator

from testyard.core.fields import Duration, SecretReference, Section, Strings


class GitHubApp(Section):
    id: int | str = Field(description="The app's id, or its client id")
    key: SecretReference = Field(description="Its private key")


class ForgeSettings(Section):
    kind: Literal["gitlab", "github"]
    url: str = Field(description="The repository's web address")
    token: SecretReference | None = None
    app: GitHubApp | None = None
    webhook_secret: SecretReference | None = None
    poll: Duration = Field(300, description="How often open requests are read, in case a webhook was missed")
    suites: Strings = Field([], description="Selected from, and run, for every merge request")
    secrets: bool = Field(False, description="Whether branches, never forks, get the suites' secrets")
    server: str | None = Field(None, description="The root of a GitLab that is served under a path")

    @field_validator("kind", mode="before")
    @classmethod
    def _any_case(cls, kind: object) -> str:
        return str(kind).strip().lower()

    @field_validator("url")
    @classmethod
    def _web_address(cls, url: str) -> str:
        if not re.fullmatch(r"https?://[^/@\s]+/[^/\s]+/[^\s?#]+", url.strip()):
            raise ValueError("write the repository's web address, such as https://gitlab.example.com/db/core")
        return url.strip().rstrip("/").removesuffix(".git")

    @model_validator(mode="after")
    def _under_server(self) -> Self:
        if not self.url.startswith(self.root + "/"):
            raise ValueError("server: should be the start of `url`")
        return self

    @model_validator(mode="after")
    def _signs_in_one_way(self) -> Self:
        if bool(self.token) == bool(self.app) or (self.app and self.kind != "github"):
            raise ValueError("give a `token` or, for GitHub only, an `app` in its place")
        return self

    @property
    def root(self) -> str:
        parts = urlsplit(self.url)
        return (self.server or f"{parts.scheme}://{parts.netloc}").rstrip("/")

    @property
    def path(self) -> str:
        """`db/core`"""
        return self.url.removeprefix(self.root + "/")

    def hosts(self, repository: str) -> bool:
        """Whether a git address, over HTTP or SSH, is this repository's."""
        found = re.fullmatch(
            r"(?:\w+://)?(?:[^/@]+@)?([^/:]+)(?::\d+(?=/))?[:/](.+?)(?:\.git)?/?", repository
        )
        web = urlsplit(self.url)
        return bool(
            found
            and found[1].lower() == web.hostname
            and found[2].lower() in (self.path.lower(), web.path[1:].lower())
        )
