"""The short form of `python -m tests.product.chaos`: every fault once, without Airflow."""

import pytest

from tests.product.chaos.checks import violations
from tests.product.chaos.faults import FAULTS
from tests.product.chaos.run import Options, run

pytestmark = [pytest.mark.chaos, pytest.mark.mysql, pytest.mark.ssh]


def test_no_fault_costs_a_result_or_a_machine(tmp_path):
    seen = run(tmp_path, Options(seed=1, batches=30, machines=8, workers=2, stack="workers", minutes=7))
    assert violations(seen) == {}
    assert len(seen.orders) == 30
    assert {blow.fault for blow in seen.blows} == {fault.__name__ for fault in FAULTS}
