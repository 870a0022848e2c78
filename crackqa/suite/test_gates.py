"""One test for each kind of gate that a check plans. The plugin parametrizes them."""

from collections.abc import Callable

import pytest

from crackqa.checks import CHECKS
from crackqa.record import Gate


def _test_of(kind: str, docstring: str) -> Callable[[Gate], None]:
    def test(crackqa_gate: Gate) -> None:
        __tracebackhide__ = True
        if not crackqa_gate.passed:  # not an `assert`, which `python -O` would remove
            pytest.fail(str(crackqa_gate.message), pytrace=False)

    test.__name__, test.__doc__ = f"test_{kind}", docstring
    return pytest.mark.crackqa(kind)(test)


_TESTS = {f"test_{k}": _test_of(k, words) for check in CHECKS for k, words in check.tests.items()}
globals().update(_TESTS)
__all__ = list(_TESTS)
