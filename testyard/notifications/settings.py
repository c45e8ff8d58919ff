"""The `notifications` section of the configuration."""

from testyard.fields import Section


class NotificationSettings(Section):
    pass
