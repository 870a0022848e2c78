from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from crackqa.text import exact, percent


@given(st.integers(1, 10**7), st.integers(0, 9999), st.integers(-2, 2))
def test_rounding_never_crosses_the_threshold(total, basis_points, off):
    threshold = basis_points / 10_000
    value = Fraction(max(0, round(total * threshold) + off), total)
    shown = Fraction(percent(value, threshold).rstrip("%")) / 100
    assert (shown > exact(threshold)) == (value > exact(threshold))


def test_digits_are_added_only_where_needed():
    assert percent(Fraction(68, 100), 0.9) == "68.0%"
    assert percent(Fraction(9004, 10_000), 0.9) == "90.04%"
    assert percent(Fraction(8996, 10_000), 0.9) == "89.96%"
