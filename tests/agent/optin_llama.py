"""A diagnosis against a real server. It proves the protocol, and says nothing of a model's accuracy.

LLAMA_SERVER=/path/to/llama-server LLAMA_MODEL=/path/to/model.gguf pytest -s tests/agent/optin_llama.py
"""

import os
import subprocess
from contextlib import suppress

import httpx
import pytest

from diagnosis_agent.diagnose.logs import Logs
from diagnosis_agent.diagnose.standalone import diagnose_with_model
from diagnosis_agent.model import Model
from diagnosis_agent.model_settings import ModelSettings
from tests.support.waiting import free_port, wait_for

CONTEXT = 8192


@pytest.fixture
def base_url():
    port = free_port()
    command = [os.environ["LLAMA_SERVER"], "-m", os.environ["LLAMA_MODEL"], "--jinja", "-c", str(CONTEXT)]
    command += [
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "--parallel",
        "1",
        "--threads",
        "1",
        "--seed",
        "1",
    ]

    def ready():
        with suppress(httpx.TransportError):
            return httpx.get(f"http://127.0.0.1:{port}/health").is_success

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(ready)
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.kill()


@pytest.mark.timeout(900)
def test_a_real_server_completes_a_diagnosis(base_url, tmp_path):
    log = tmp_path / "test.log"
    log.write_text(
        "collected 3 items\nwriting table\nOSError: [Errno 28] No space left on device\n1 failed\n"
    )
    settings = ModelSettings(
        name="local", base_url=base_url, context_tokens=CONTEXT, reply_tokens=400, timeout=300
    )
    model = Model(settings)
    report = diagnose_with_model(model, {"test.log": log})
    print(report.model_dump_json(indent=1), model.usage)
    assert report.model == "local"
    assert model.usage.output_tokens > 0 and model.usage.cached_tokens > 0
    assert Logs({"test.log": log}).check(report.evidence).faults == []
