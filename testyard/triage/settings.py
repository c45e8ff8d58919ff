"""The `triage` section of the configuration."""

from testyard.fields import Section


class TriageSettings(Section):
    pass
