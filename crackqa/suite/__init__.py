"""The ready-made tests: `from crackqa.suite import *` in a test file."""

from crackqa.suite.test_gates import *  # noqa: F403
from crackqa.suite.test_gates import __all__ as __all__
