"""What every feature stands on: settings, the store, the archive and the audit trail."""
