"""Which files, which labels, their pixels, and their preprocessing."""
