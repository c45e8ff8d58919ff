"""A batch from submission to cleaning. Start at `advance`, which lists the steps."""
