"""What several checks share, and what follows the checks: confirmation and diagnosis."""
