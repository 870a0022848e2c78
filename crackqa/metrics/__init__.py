"""Pure functions: the confusion matrix, its metrics, their intervals, and paired tests."""
