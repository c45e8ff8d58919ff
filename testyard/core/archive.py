"""Where logs, reports and artifacts are kept once their machines are cleaned."""

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Any

from testyard.core.settings import Settings
from testyard_base.errors import BadInput, NotFound

_OBJECT_STORES = {"s3", "s3a", "gs", "gcs", "abfs", "az", "oss", "oci"}


class ArchiveUnwritable(BadInput):
    """The fault is in the settings or the disk, so the API does not blame its caller."""


class Archive:
    """Files by key (a relative POSIX path), in a folder or at any fsspec location."""

    def __init__(self, settings: Settings) -> None:
        url = settings.archive.url or str(settings.home / "archive")
        self._url = url if "://" in url else str(settings.path(url))
        self._min_free = settings.archive.min_free
        self._cache = settings.home / "cache" / "archive"

    def put(self, key: str, source: Path) -> int:
        """Stores a file and returns its size. Raises OSError unless all of it arrived."""
        target, size = self._locate(key), source.stat().st_size
        if not self._has_buckets:  # there this would make the bucket, which is its owner's to do
            with _as_os_errors():
                self._files.makedirs(target.rpartition("/")[0], exist_ok=True)
        # A repeat must not tear a file that is being read. Object stores replace whole objects anyway.
        draft = f"{target.rpartition('/')[0]}/.{uuid.uuid4().hex}" if self._is_local else target
        try:
            with _as_os_errors():
                self._files.put_file(str(source), draft)
                stored = self._files.size(draft)
            if stored != size:
                raise OSError(f"the archive holds {stored} of the {size} bytes of {key}")
            if self._is_local:
                Path(draft).replace(target)
        finally:
            if self._is_local:
                Path(draft).unlink(missing_ok=True)
        (self._cache / key).unlink(missing_ok=True)
        return size

    def local(self, key: str) -> Path:
        """The file as a path on this host, fetched once if the archive is remote."""
        source = self._locate(key)
        path = Path(source) if self._is_local else self._cache / key
        if not path.is_file():
            if not self._holds(source):
                raise NotFound(f"{key} is not in the archive; it may be past the retention period")
            path.parent.mkdir(parents=True, exist_ok=True)
            draft = path.with_name(uuid.uuid4().hex)
            with _as_os_errors():
                self._files.get_file(source, str(draft))
            draft.replace(path)
        return path

    def remove(self, folder: str) -> None:
        if self._files.exists(self._locate(folder)):
            self._files.rm(self._locate(folder), recursive=True)
        shutil.rmtree(self._cache / folder, ignore_errors=True)

    def check_writable(self) -> None:
        """Stores and removes a file where batches keep theirs."""
        folder = f"batches/.probe-{uuid.uuid4().hex}"
        try:
            with NamedTemporaryFile() as sample:
                self.put(f"{folder}/sample", Path(sample.name))
            self.remove(folder)
        except (OSError, ImportError, ValueError) as error:  # the last two: fsspec lacks the URL's driver
            mend = "check archive.url and its permissions"
            raise ArchiveUnwritable(f"the archive cannot be written ({error}); {mend}") from None

    def is_full(self) -> bool:
        """A folder that cannot be written has no room either."""
        if not self._is_local:
            return False  # object stores report no free space
        root = Path(self._location[1])
        nearest = next(folder for folder in (root, *root.parents) if os.access(folder, os.F_OK))
        writable = nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)
        return not writable or shutil.disk_usage(nearest).free < self._min_free

    @cached_property
    def _location(self) -> tuple[Any, str]:
        import fsspec

        # Other processes write here too, so a remembered listing would hide their files.
        options = {"use_listings_cache": False} if self._has_buckets else {}
        files, root = fsspec.url_to_fs(self._url, **options)
        return files, root

    @property
    def _files(self) -> Any:
        return self._location[0]

    @property
    def _is_local(self) -> bool:
        return bool(getattr(self._files, "local_file", False))

    @property
    def _has_buckets(self) -> bool:
        return self._url.partition("://")[0] in _OBJECT_STORES

    def _holds(self, path: str) -> bool:
        """fsspec's `isfile` says no on any error, so an outage would pass for a lost file."""
        with _as_os_errors(), suppress(FileNotFoundError, NotADirectoryError):
            return bool(self._files.info(path)["type"] == "file")
        return False

    def _locate(self, key: str) -> str:
        if key.startswith("/") or ".." in key.split("/"):
            raise NotFound(f"{key} is not a key of the archive")
        return f"{self._location[1]}/{key}"


@contextmanager
def _as_os_errors() -> Iterator[None]:
    """Callers wait out an OSError, and an object store's client may raise errors of its own."""
    try:
        yield
    except OSError:
        raise
    except Exception as error:
        raise OSError(f"{type(error).__name__}: {error}") from error
