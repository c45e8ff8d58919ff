"""Every use case's method and path, feature by feature.

A remote command imports only as far as its own route, so a feature's slowest modules come last.
"""

from collections.abc import Callable, Iterator
from typing import Any

from testyard.api.binding import Binding, get, post


def batches() -> Iterator[Binding]:
    from testyard.batches import cancel, files, queries, queue, repetitions, timeline

    yield get("/suites", queries.list_configured)
    yield get("/submissions/{submission_id}", queries.get_submission)
    yield post("/submissions/{submission_id}/cancel", cancel.cancel_submission)
    yield get("/submissions/{submission_id}/failure-rate", repetitions.failure_rate)
    yield get("/batches", queries.list_batches)
    yield get("/batches/{batch_id}", queries.get_batch)
    yield get("/batches/{batch_id}/history", queries.batch_history)
    yield post("/batches/{batch_id}/cancel", cancel.cancel_batch)
    yield get("/batches/{batch_id}/files", files.list_files)
    yield get("/batches/{batch_id}/file", files.get_file)
    yield get("/batches/{batch_id}/log", files.read_log)
    yield get("/batches/{batch_id}/log/matches", files.search_log)
    yield get("/batches/{batch_id}/timeline", timeline.batch_timeline)
    yield get("/queue", queue.list_queue)

    from testyard.batches import live, loans, rerun, submit

    yield post("/plans/{plan}/runs", submit.submit_plan, takes_key=True)
    yield post("/submissions", submit.submit, takes_key=True)
    yield post("/batches/{batch_id}/rerun", rerun.rerun_batch, takes_key=True)
    yield get("/batches/{batch_id}/output", live.live_output)
    yield post("/loans", loans.borrow, takes_key=True)
    yield get("/loans/{batch_id}", loans.get_loan)

    from testyard.batches import shells

    yield post("/shells", shells.open_shell)


def triage() -> Iterator[Binding]:
    from testyard.triage import details, inbox, night, past_verdicts, quarantine, results

    yield get("/night", night.night_at_a_glance)
    yield get("/batches/{batch_id}/results", results.list_results)
    yield get("/batches/{batch_id}/clusters", details.list_batch_clusters)
    yield get("/clusters", inbox.list_clusters)
    yield get("/cluster-filters", inbox.filter_values)
    yield get("/clusters/{cluster_id}", details.show_cluster)
    yield get("/clusters/{cluster_id}/summary", details.get_cluster)
    yield get("/clusters/{cluster_id}/sightings", details.list_sightings)
    yield get("/clusters/{cluster_id}/tests", details.list_cluster_tests)
    yield get("/clusters/{cluster_id}/members", details.list_members)
    yield get("/verdicts", past_verdicts.search_verdicts)
    yield get("/tests", results.list_tests)
    yield get("/tests/{test_id}", results.show_test)
    yield get("/tests/{test_id}/runs", results.list_test_runs)
    yield post("/tests/{test_id}/quarantine", quarantine.quarantine_test)
    yield post("/tests/{test_id}/end-quarantine", quarantine.end_quarantine)

    from testyard.triage import issue_preview, known_issues, split_and_merge, submission_causes, verdicts

    yield get("/submissions/{submission_id}/causes", submission_causes.submission_causes)
    yield post("/clusters/{cluster_id}/claim", verdicts.claim_cluster)
    yield post("/clusters/{cluster_id}/unclaim", verdicts.unclaim_cluster)
    yield post("/clusters/{cluster_id}/verdict", verdicts.give_verdict)
    yield post("/clusters/{cluster_id}/ticket", verdicts.link_ticket)
    yield post("/clusters/{cluster_id}/merge", split_and_merge.merge_clusters)
    yield post("/clusters/{cluster_id}/split", split_and_merge.split_cluster)
    yield post("/verdicts", verdicts.give_verdicts)
    yield get("/known-issues", known_issues.list_known_issues)
    yield post("/known-issues", known_issues.save_known_issue)
    yield get("/known-issues/preview", issue_preview.preview_known_issue)
    yield get("/known-issues/{issue_id}", known_issues.show_known_issue)
    yield post("/known-issues/{issue_id}/edit", known_issues.edit_known_issue)
    yield post("/known-issues/{issue_id}/close", known_issues.close_known_issue)


def machines() -> Iterator[Binding]:
    from testyard.machines import maintenance, overview, preserving

    yield get("/pools", overview.list_pools)
    yield get("/pools/{pool}/timeline", overview.machine_timeline)
    yield get("/machines", overview.list_machines)
    yield post("/machines/import", maintenance.import_machines)
    yield get("/machines/{name}", overview.get_machine)
    yield post("/machines/{name}/drain", maintenance.drain_machine)
    yield post("/machines/{name}/remove", maintenance.remove_machine)
    yield get("/holds", preserving.list_holds)
    yield get("/holds/{batch_id}", preserving.get_hold)
    yield post("/holds/{batch_id}", preserving.hold_batch)
    yield post("/holds/{batch_id}/extend", preserving.extend_hold)
    yield post("/holds/{batch_id}/release", preserving.release_hold)


def pipeline() -> Iterator[Binding]:
    from testyard.pipeline import rescue

    yield post("/machines/{name}/return", rescue.return_machine)


def selection() -> Iterator[Binding]:
    from testyard.selection import checks

    yield get("/selections/checks", checks.list_selection_checks)

    from testyard.selection import importing, selecting

    yield post("/selections", selecting.select_tests)
    yield post("/selections/run", selecting.submit_selection)
    yield post("/tests/import", importing.import_tests)


def merge_requests() -> Iterator[Binding]:
    from testyard.merge_requests import patches, review

    yield get("/submissions/{submission_id}/against-base", patches.compare_with_base)
    yield get("/merge-requests", review.list_merge_requests)
    yield get("/merge-requests/{request_id}", review.show_merge_request)
    yield get("/merge-requests/{request_id}/trouble", review.merge_request_trouble)
    yield get("/submissions/{submission_id}/merge-request-verdict", review.merge_request_verdict)
    yield post("/merge-requests/{request_id}/approve", review.approve_commit)
    yield post("/merge-requests/{request_id}/retest", review.retest_merge_request)


def bisection() -> Iterator[Binding]:
    from testyard.bisection import actions

    yield get("/bisections", actions.list_bisections)
    yield post("/bisections", actions.start_bisection)
    yield get("/bisections/{bisection_id}", actions.get_bisection)
    yield post("/bisections/{bisection_id}/stop", actions.stop_bisection)


def agent_tasks() -> Iterator[Binding]:
    from testyard.agent_tasks import actions, queries

    yield get("/tasks", queries.list_tasks)
    yield get("/tasks/{task_id}", queries.get_task)
    yield get("/tasks/{task_id}/traces", queries.list_traces)
    yield post("/tasks/{task_id}/steer", actions.steer_task)
    yield post("/tasks/{task_id}/stop", actions.stop_task)
    yield post("/tasks/{task_id}/follow-up", actions.follow_up)
    yield post("/tasks/{task_id}/retry", actions.retry_task)
    yield post("/tasks/{task_id}/share", actions.share_task)


def code_tasks() -> Iterator[Binding]:
    from testyard.code_tasks import changes, progress

    yield get("/tasks/{task_id}/change", changes.get_change)
    yield get("/tasks/{task_id}/patch", changes.export_patch)
    yield get("/tasks/{task_id}/whole-patch", changes.export_change)
    yield post("/tasks/{task_id}/retry-publishing", changes.retry_publishing)
    yield post("/tasks/{task_id}/approve-secrets", changes.approve_secrets)
    yield get("/code-tasks/progress", progress.progress_of)

    from testyard.code_tasks import codemaps, reverts, start

    yield post("/tasks", start.start_code_task)
    yield post("/clusters/{cluster_id}/fix", start.propose_fix)
    yield post("/clusters/{cluster_id}/revert", reverts.propose_revert)
    yield post("/codemaps", codemaps.start_codemap)
    yield get("/codemaps/{task_id}", codemaps.get_codemap)
    yield get("/codemaps/{task_id}/places", codemaps.read_places)
    yield post("/codemaps/{task_id}/save", codemaps.save_codemap)
    yield get("/repositories", start.list_repositories)


def diagnoses() -> Iterator[Binding]:
    from testyard.diagnoses import actions, requesting

    yield post("/clusters/{cluster_id}/diagnose", actions.diagnose_again)
    yield get("/batches/{batch_id}/diagnoses", requesting.list_diagnosis_links)


def knowledge() -> Iterator[Binding]:
    from testyard.knowledge import references

    yield post("/knowledge", references.find_knowledge)


def insights() -> Iterator[Binding]:
    from testyard.insights import branches, comparison

    yield get("/comparison", comparison.compare)
    yield get("/branches", branches.list_branches)
    yield get("/branches/report", branches.show_branch)

    from testyard.insights import agents, runs

    yield get("/insights/reviews", runs.review_figures)
    yield get("/insights/selection", runs.recent_selection_checks)
    yield get("/insights/spend", agents.model_spend)
    yield get("/insights/code-tasks", agents.code_task_figures)
    yield get("/insights/pass-rates", runs.pass_rates)
    yield get("/insights/pass-rates/by-branch", runs.pass_rates_by_branch)
    yield get("/insights/waits", runs.queue_waits)
    yield get("/insights/utilisation", runs.utilisation)


def evaluation() -> Iterator[Binding]:
    from testyard.evaluation import review

    yield get("/evaluations", review.list_evaluations)
    yield get("/evaluations/{run_id}", review.get_evaluation)
    yield get("/evaluations/{run_id}/comparison", review.compare_evaluations)
    yield get("/evaluations/{run_id}/cases/{case_id}", review.get_trial)
    yield post("/evaluations/{run_id}/cases/{case_id}/scores", review.score_leaf)


def outbox() -> Iterator[Binding]:
    from testyard.outbox import review

    yield get("/outbox", review.list_events)
    yield post("/outbox/replay", review.replay_destination)
    yield get("/outbox/{event_id}", review.show_event)
    yield post("/outbox/{event_id}/replay", review.replay_event)


def monitoring() -> Iterator[Binding]:
    from testyard.monitoring import gauges, trail

    yield get("/audit", trail.list_entries)
    yield get("/audit/news", trail.read_news)
    yield get("/gauges", gauges.read_gauges)


def access() -> Iterator[Binding]:
    from testyard.access import people, tokens

    yield get("/me", people.who_am_i)
    yield get("/tokens", tokens.list_tokens)
    yield post("/tokens", tokens.create_token, returns_secret=True)
    yield post("/tokens/{name}/revoke", tokens.revoke_token)


# Each is named after its package.
FEATURES = (
    batches, triage, machines, pipeline, selection, merge_requests, bisection, agent_tasks, code_tasks,
    diagnoses, knowledge, insights, evaluation, outbox, monitoring, access,
)  # fmt: skip


def all_bindings() -> list[Binding]:
    return [binding for feature in FEATURES for binding in feature()]


def binding_of(use_case: Callable[..., Any]) -> Binding | None:
    package = use_case.__module__.split(".")[1]
    routes = (binding for feature in FEATURES if feature.__name__ == package for binding in feature())
    return next((binding for binding in routes if binding.use_case is use_case), None)
