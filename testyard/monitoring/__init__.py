"""What is going on: health, gauges and the audit trail as news."""
