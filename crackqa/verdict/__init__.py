"""The result of a run: its record, where it came from, and the check at deploy time."""
