"""One small protocol, and one file for each model format."""
