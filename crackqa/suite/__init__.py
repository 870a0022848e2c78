"""The ready-made tests: `from crackqa.suite import *` in a test file."""

from crackqa.suite.test_gates import (
    test_class_metric,
    test_no_leakage,
    test_no_regression,
    test_overall,
    test_recall,
    test_repeatable,
    test_robustness,
    test_slice,
)

__all__ = [
    "test_class_metric",
    "test_no_leakage",
    "test_no_regression",
    "test_overall",
    "test_recall",
    "test_repeatable",
    "test_robustness",
    "test_slice",
]
