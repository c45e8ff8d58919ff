"""The `agent` section of the configuration."""

from testyard.fields import Section


class AgentSettings(Section):
    pass
