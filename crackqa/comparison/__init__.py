"""Several models on one set, or one model's releases over time. Neither gives a verdict."""
