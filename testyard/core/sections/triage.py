"""The `triage` section of the configuration."""

from testyard.core.fields import Duration, Section


class TriageSettings(Section):
    quiet_after: Duration = 14 * 86400  # a cluster unseen for this long leaves the inbox
    longest_quarantine: Duration = 90 * 86400
