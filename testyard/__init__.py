"""The application: suites, batches, triage, agent tasks and their interfaces."""
