"""One run of the gate over a project, whatever test runner drives it."""
