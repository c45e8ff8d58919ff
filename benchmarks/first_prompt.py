"""The size of a diagnosis's first request as its log grows to 1 GB.

python -m benchmarks.first_prompt LOG_DIR TOKENIZER.json

The logs are LOG_DIR's files (plain or gzipped), alone and then joined. Needs `tokenizers` 1.0 or later.
"""

import argparse
import json
import statistics
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from tokenizers import Tokenizer

from diagnosis_agent.diagnose.standalone import diagnose_with_model
from tests.support.model_server import ModelServer, call, said
from testyard_base.text_files import chunks


def first_request_tokens(log: Path, tokenizer: Any) -> int:
    """Of the system prompt, the task and the tools' declarations together."""
    with ModelServer(call("submit_diagnosis", verdict="inconclusive", summary="Measured.")) as server:
        diagnose_with_model(server.model(), {"test.log": log})
    request = server.requests[0]
    return len(tokenizer.encode(said(request) + json.dumps(request["tools"])).ids)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("logs", type=Path)
    parser.add_argument("tokenizer")
    arguments = parser.parse_args()
    tokenizer, logs = Tokenizer.from_file(arguments.tokenizer).compile(), sorted(arguments.logs.iterdir())
    sizes = [first_request_tokens(log, tokenizer) for log in logs[::5]]
    print(f"{len(sizes)} logs alone: median {statistics.median(sizes):.0f}, largest {max(sizes)} tokens")
    with TemporaryDirectory() as scratch:
        joined, sources = Path(scratch, "joined.log"), cycle(logs)
        with joined.open("wb") as file:
            while file.tell() < 10**9:
                file.writelines(chunks(next(sources)))
        print(f"{joined.stat().st_size:,} bytes joined: {first_request_tokens(joined, tokenizer)} tokens")


if __name__ == "__main__":
    main()
