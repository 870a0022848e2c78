"""The gate as a user's repository holds it."""

from crackqa.suite import *  # noqa: F403


def test_no_class_takes_twice_its_share(crackqa_predictions):
    counts = crackqa_predictions.matrix.counts
    images, answers = counts.sum(axis=1), counts.sum(axis=0)
    assert (answers <= 2 * images)[images > 0].all()
