"""The `pools` section of the configuration."""

from testyard.fields import Section


class PoolSettings(Section):
    pass
