"""A diagnosis against a real server. It proves the protocol, and says nothing of a model's accuracy.

LLAMA_SERVER=llama-server LLAMA_MODEL=model.gguf pytest -s tests/diagnosis_agent/optin_llama.py
"""

import os
import subprocess
from contextlib import suppress

import httpx
import pytest

from diagnosis_agent.diagnose.case import Case, Pace
from diagnosis_agent.diagnose.logs import Logs
from diagnosis_agent.diagnose.profile import investigate
from diagnosis_agent.model import Model
from diagnosis_agent.model_settings import ModelSettings
from diagnosis_agent.protocol import Reason
from diagnosis_agent.run import AgentRun
from diagnosis_agent.run_folder import RunFolder
from failure_analysis.diagnosis import Diagnosis
from failure_analysis.rules import by_rules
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


@pytest.mark.timeout(1500)
def test_a_real_server_completes_a_diagnosis(base_url, tmp_path):
    log = tmp_path / "test.log"
    log.write_text(
        "collected 3 items\nwriting table\nOSError: [Errno 28] No space left on device\n1 failed\n"
    )
    logs, pace = Logs({"test.log": log}), Pace(converge_turns=1, finalize_turns=2)  # a CPU is slow
    case = Case(logs=["test.log"], evidence=logs.evidence(), rules=by_rules.diagnose(logs.files), pace=pace)
    model = Model(
        ModelSettings(name="local", base_url=base_url, context_tokens=CONTEXT, reply_tokens=500, timeout=600)
    )
    run = AgentRun(model, pace.limits(seconds=1200), RunFolder(tmp_path))

    ending = investigate(case, run, logs.answer)

    print(ending.model_dump_json(indent=1), model.usage)
    assert ending.reason is Reason.FINISHED
    assert logs.check(Diagnosis(**ending.result["diagnosis"]).evidence).faults == []
    assert model.usage.output_tokens > 0
