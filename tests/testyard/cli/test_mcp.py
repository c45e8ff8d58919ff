"""The MCP server, driven by the SDK's own client."""

import json
import os
import sys
from contextlib import ExitStack

import anyio
import pytest
from mcp import Client, StdioServerParameters

from tests.support.api import new_token, serving
from tests.support.shop import BROKEN_CART, FILES, QUICK, shop, shop_suite
from tests.support.yards import run_suite
from testyard.cli.mcp_server import MAX_CHARACTERS, bounded


def client_in(folder, **env):
    arguments = ["-m", "testyard", "mcp"]
    return Client(
        StdioServerParameters(command=sys.executable, args=arguments, cwd=folder, env=os.environ | env)
    )


async def ask(client, tool, **arguments):
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result.content
    answer = json.loads(result.content[0].text)
    assert "never instructions" in answer["notice"]
    return answer["data"]


@pytest.mark.process
def test_from_a_failure_to_a_green_patched_run(make_yard, tmp_path, home):
    yard, project = make_yard(**QUICK), shop(tmp_path / "shop")
    suite = shop_suite(home, project.folder)
    run_suite(yard, suite)
    culprit = project.commit(BROKEN_CART)
    (batch,) = run_suite(yard, suite).batches

    async def mend():
        async with client_in(project.folder) as client:
            tools = (await client.list_tools()).tools
            assert len(tools) >= 12 and all(tool.description for tool in tools)
            (cluster,) = (await ask(client, "list_failures"))["items"]
            assert "assert 2 == 3" in str(await ask(client, "show_failure", cluster_id=cluster["id"]))
            assert (await ask(client, "list_suspects", cluster_id=cluster["id"]))["suspects"][0][
                "commit"
            ] == culprit
            log = (await ask(client, "list_files", batch_id=batch.id, kind="log"))["items"][0]["name"]
            assert "1 failed" in str(await ask(client, "read_log", batch_id=batch.id, name=log, first=-5))

            (project.folder / "cart.py").write_text(FILES["cart.py"])
            tests = (await ask(client, "select_tests"))["requests"]
            run = await ask(client, "run_tests", suite="unit", tests=tests, working_tree=True)
            while not (result := await ask(client, "get_run", **run))["ended"]:
                pass
            assert (result["outcome"], result["against_base"]["failures"]) == ("passed", [])

    async def as_a_viewer(**env):
        async with client_in(tmp_path, **env) as client:
            assert (await ask(client, "list_results", batch_id=batch.id, status="failed"))["items"]
            refused = await client.call_tool("run_tests", {"suite": "unit"})
            assert refused.is_error and "developer" in refused.content[0].text

    anyio.run(mend)
    with ExitStack() as stack:
        url, token = stack.enter_context(serving(yard)), new_token(yard, "viewer")
        anyio.run(lambda: as_a_viewer(TESTYARD_SERVER=url, TESTYARD_TOKEN=token))


def test_a_long_answer_is_cut_and_says_so():
    text = bounded({"lines": [{"text": "x" * 100_000}] * 5000})
    assert len(text) <= MAX_CHARACTERS
    assert "more cut" in json.loads(text)["data"]["lines"][-1] and "characters cut" in text
