"""The routes that carry files, which JSON cannot."""

import shutil
from pathlib import Path, PurePosixPath
from typing import Annotated

from fastapi import APIRouter, Query, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import FileResponse
from starlette.datastructures import FormData

from testyard.api.binding import PREFIX
from testyard.api.dependencies import CurrentActor, CurrentYard
from testyard.api.routes import IdempotencyKey
from testyard.batches.batch import Batch
from testyard.batches.files import get_file
from testyard.core.actor import Role
from testyard.core.scratch import scratch_folder
from testyard.uploads.files import MAX_BYTES, MAX_FILES, SentFile
from testyard.uploads.upload import Upload, upload_results
from testyard_base.errors import BadInput

router = APIRouter(prefix=PREFIX, tags=["batches"])

_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_FORM = {"type": "object", "required": ["reports"], "properties": {"reports": _FILES, "logs": _FILES}}


@router.get("/batches/{batch_id}/download", response_class=FileResponse)
def download_file(yard: CurrentYard, actor: CurrentActor, batch_id: int, name: str) -> FileResponse:
    """A batch's archived file, or a range of it. A test wrote it, so browsers are told not to show it."""
    file = get_file(yard, actor, batch_id, name)
    assert file.key
    return FileResponse(
        yard.archive.local(file.key),
        media_type="application/octet-stream",
        filename=PurePosixPath(name).name,
        headers={"X-Content-Type-Options": "nosniff"},
    )


@router.post(
    "/uploads",
    max_body_size=MAX_BYTES,
    openapi_extra={"requestBody": {"required": True, "content": {"multipart/form-data": {"schema": _FORM}}}},
)
async def upload(
    request: Request,
    yard: CurrentYard,
    actor: CurrentActor,
    about: Annotated[Upload, Query()],
    idempotency_key: IdempotencyKey = None,
) -> Batch:
    """Stores and clusters the reports of another CI system, with the logs that may explain them."""
    # The form is read here, not by FastAPI, so that a stranger cannot fill the disk before being refused.
    actor.require(Role.DEVELOPER, about.project)

    def take(form: FormData) -> Batch:
        with scratch_folder(yard, "receiving") as scratch:
            sent = _saved(form, scratch)
            return upload_results(yard, actor, about, sent["reports"], sent["logs"], idempotency_key)

    async with request.form(max_files=MAX_FILES) as form:
        return await run_in_threadpool(take, form)


def _saved(form: FormData, folder: Path) -> dict[str, list[SentFile]]:
    sent: dict[str, list[SentFile]] = {"reports": [], "logs": []}
    for number, (field, part) in enumerate(form.multi_items()):
        if field not in sent or isinstance(part, str):
            raise BadInput(
                f"{field:.60}: the form takes only files, as `reports` and `logs`; the rest is the query"
            )
        with (folder / str(number)).open("wb") as file:
            shutil.copyfileobj(part.file, file)
        sent[field].append(SentFile(part.filename or field, folder / str(number)))
    return sent
