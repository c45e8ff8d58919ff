"""Errors whose message is meant for the user."""


class AgentError(Exception):
    """Something that the user can put right. The message names the cause."""
