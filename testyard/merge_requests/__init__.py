"""Testing merge requests: from a webhook to a commit status and one comment."""
