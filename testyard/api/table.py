"""Every use case, with its method and path."""

from testyard.access import identity, tokens
from testyard.api.binding import get, post
from testyard.attempts import actions as task_actions
from testyard.attempts import diagnoses
from testyard.attempts import queries as task_queries
from testyard.batches import cancel, files, findings, live, queries, rerun, submit
from testyard.bisection import actions as bisections
from testyard.machines import overview, preserving, upkeep
from testyard.merge_requests import review as merge_requests
from testyard.monitoring import gauges, trail
from testyard.outbox import review as outbox
from testyard.selection import checks, importing, selecting
from testyard.tasks import changes, codemaps, knowledge, start
from testyard.triage import past_verdicts

BINDINGS = [
    # Batches
    get("/suites", queries.list_configured),
    post("/plans/{plan}/runs", submit.submit_plan, takes_key=True),
    post("/submissions", submit.submit, takes_key=True),
    get("/submissions/{submission_id}", queries.get_submission),
    post("/submissions/{submission_id}/cancel", cancel.cancel_submission),
    get("/submissions/{submission_id}/causes", findings.submission_causes),
    get("/batches", queries.list_batches),
    get("/batches/{batch_id}", queries.get_batch),
    get("/batches/{batch_id}/history", queries.batch_history),
    post("/batches/{batch_id}/cancel", cancel.cancel_batch),
    post("/batches/{batch_id}/rerun", rerun.rerun_batch, takes_key=True),
    get("/batches/{batch_id}/output", live.live_output),
    get("/batches/{batch_id}/files", files.list_files),
    get("/batches/{batch_id}/file", files.get_file),
    get("/batches/{batch_id}/log", files.read_log),
    get("/batches/{batch_id}/log/matches", files.search_log),
    # Machines
    get("/pools", overview.list_pools),
    get("/pools/{pool}/timeline", overview.machine_timeline),
    get("/queue", overview.list_queue),
    get("/machines", overview.list_machines),
    post("/machines/import", upkeep.import_machines),
    get("/machines/{name}", overview.get_machine),
    post("/machines/{name}/drain", upkeep.drain_machine),
    post("/machines/{name}/return", upkeep.return_machine),
    post("/machines/{name}/remove", upkeep.remove_machine),
    get("/holds", preserving.list_holds),
    get("/holds/{batch_id}", preserving.get_hold),
    post("/holds/{batch_id}", preserving.hold_batch),
    post("/holds/{batch_id}/extend", preserving.extend_hold),
    post("/holds/{batch_id}/release", preserving.release_hold),
    # Triage
    get("/verdicts", past_verdicts.search_verdicts),
    # Changes
    post("/selections", selecting.select_tests),
    post("/selections/run", selecting.submit_selection),
    get("/selections/checks", checks.list_selection_checks),
    post("/tests/import", importing.import_tests),
    get("/merge-requests", merge_requests.list_merge_requests),
    post("/merge-requests/{request_id}/approve", merge_requests.approve_commit),
    post("/merge-requests/{request_id}/retest", merge_requests.retest_merge_request),
    get("/bisections", bisections.list_bisections),
    post("/bisections", bisections.start_bisection),
    get("/bisections/{bisection_id}", bisections.get_bisection),
    post("/bisections/{bisection_id}/stop", bisections.stop_bisection),
    # Agent tasks
    get("/tasks", task_queries.list_tasks),
    post("/tasks", start.start_code_task),
    post("/clusters/{cluster_id}/fix", start.propose_fix),
    post("/clusters/{cluster_id}/diagnose", task_actions.diagnose_again),
    get("/batches/{batch_id}/diagnoses", diagnoses.list_diagnosis_links),
    get("/tasks/{task_id}", task_queries.get_task),
    get("/tasks/{task_id}/traces", task_queries.list_traces),
    post("/tasks/{task_id}/steer", task_actions.steer_task),
    post("/tasks/{task_id}/stop", task_actions.stop_task),
    post("/tasks/{task_id}/follow-up", task_actions.follow_up),
    post("/tasks/{task_id}/share", task_actions.share_task),
    get("/tasks/{task_id}/change", changes.get_change),
    get("/tasks/{task_id}/patch", changes.export_patch),
    post("/tasks/{task_id}/approve-secrets", changes.approve_secrets),
    post("/codemaps", codemaps.start_codemap),
    get("/codemaps/{task_id}", codemaps.get_codemap),
    post("/codemaps/{task_id}/save", codemaps.save_codemap),
    post("/knowledge", knowledge.find_knowledge),
    get("/repositories", start.list_repositories),
    # The installation
    get("/outbox", outbox.list_events),
    post("/outbox/replay", outbox.replay_destination),
    get("/outbox/{event_id}", outbox.show_event),
    post("/outbox/{event_id}/replay", outbox.replay_event),
    get("/audit", trail.list_entries),
    get("/audit/news", trail.read_news),
    get("/gauges", gauges.read_gauges),
    get("/me", identity.who_am_i),
    get("/tokens", tokens.list_tokens),
    post("/tokens", tokens.create_token, returns_secret=True),
    post("/tokens/{name}/revoke", tokens.revoke_token),
]
