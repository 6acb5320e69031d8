"""Pictures, tables and pages from saved results."""
