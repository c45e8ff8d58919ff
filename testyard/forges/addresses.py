"""Where a forge shows a commit or a file. Each is None for a repository that no configured forge hosts."""

from urllib.parse import quote

from testyard.core.settings import Settings
from testyard.forges.connect import forge_of


def commit_address(settings: Settings, repository: str, commit: str) -> str | None:
    return _address(settings, repository, f"commit/{quote(commit)}")


def lines_address(
    settings: Settings, repository: str, commit: str, path: str, first: int, last: int
) -> str | None:
    file = f"blob/{quote(commit)}/{quote(path)}"
    return _address(settings, repository, f"{file}#L{first}-L{last}", on_gitlab=f"{file}#L{first}-{last}")


def _address(settings: Settings, repository: str, page: str, on_gitlab: str = "") -> str | None:
    if (name := forge_of(settings, repository)) is None:
        return None
    forge = settings.forges[name]
    return f"{forge.url}/-/{on_gitlab or page}" if forge.kind == "gitlab" else f"{forge.url}/{page}"
