"""What a check is, what checks share, and what follows them: confirmation and diagnosis."""
