"""The `selection` section of the configuration."""

from testyard.fields import Section


class SelectionSettings(Section):
    pass
