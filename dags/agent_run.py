"""One run for each attempt of the agent. The worker triggers it with `{"attempt_id": N}`."""

from airflow.sdk import DAG

from testyard.agent_tasks.dispatch import DAG_ID
from testyard.core.settings import load_settings
from testyard_airflow.pod import AgentRunOperator

with DAG(
    DAG_ID,
    schedule=None,
    is_paused_upon_creation=False,
    # Each run holds a slot for as long as its agent works, so this must stay below `core.parallelism`.
    max_active_runs=load_settings().agent.concurrency,
    tags={"testyard"},
    doc_md=__doc__,
) as dag:
    AgentRunOperator(task_id="agent", priority_weight=10)  # before batches' steps: machines wait for it
