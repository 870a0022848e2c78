"""The result of a run: the decision, where it came from, and the check at deploy time."""
