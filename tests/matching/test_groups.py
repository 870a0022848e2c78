import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from crackqa.matching.groups import components


@given(st.lists(st.tuples(st.integers(0, 7), st.integers(0, 7)), min_size=1))
def test_images_share_a_number_exactly_if_pairs_connect_them(pairs):
    linked = np.eye(8, dtype=int)
    linked[tuple(np.array(pairs).T)] = 1
    reachable = np.linalg.matrix_power(linked | linked.T, 8) > 0
    group = components(8, [np.array(pairs).T])
    assert ((group[:, None] == group) == reachable).all()
