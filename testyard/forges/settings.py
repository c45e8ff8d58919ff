"""The `forges` section of the configuration."""

from testyard.fields import Section


class ForgeSettings(Section):
    pass
