"""The `access` section of the configuration."""

from testyard.fields import Section


class AccessSettings(Section):
    pass
