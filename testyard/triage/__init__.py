"""From reports to causes: results, clusters, diagnoses, verdicts, known issues and flaky tests."""
