"""The `code` section of the configuration."""

from testyard.fields import Section


class CodeSettings(Section):
    pass
