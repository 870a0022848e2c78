import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

from crackqa import ConfusionMatrix


@st.composite
def answers(draw):
    classes = draw(st.integers(2, 7))
    index = st.integers(0, classes - 1)
    true, predicted = np.array(draw(st.lists(st.tuples(index, index), min_size=1, max_size=60))).T
    return classes, true, predicted


@pytest.mark.filterwarnings("ignore")
@given(answers())
def test_agrees_with_scikit_learn(case):
    classes, true, predicted = case
    ours, labels = ConfusionMatrix(classes).update(true, predicted), range(classes)
    options = {"labels": labels, "zero_division": 0}
    precision, recall, f1, _ = sk.precision_recall_fscore_support(true, predicted, **options)
    p, r = precision.mean(), recall.mean()
    assert ours.counts.tolist() == sk.confusion_matrix(true, predicted, labels=labels).tolist()
    assert np.allclose([ours.precision, ours.recall, ours.f1], [precision, recall, f1])
    assert ours.accuracy == pytest.approx(sk.accuracy_score(true, predicted))
    assert (ours.macro_precision, ours.macro_recall) == pytest.approx((p, r))
    assert ours.macro_f1 == pytest.approx(2 * p * r / (p + r) if p + r else 0)
    assert ours.mean_class_f1 == pytest.approx(
        sk.f1_score(true, predicted, average="macro", **options)
    )
    for label in labels:
        assert ours.specificity[label] == pytest.approx(
            sk.recall_score(true != label, predicted != label, zero_division=0)
        )
    view = ours.crack_view(no_crack=0)
    assert view.sensitivity == pytest.approx(
        sk.recall_score(true > 0, predicted > 0, zero_division=0)
    )
    assert view.specificity == pytest.approx(ours.recall[0])
    assert view.accuracy == pytest.approx(sk.accuracy_score(true > 0, predicted > 0))


@given(answers(), st.integers(0, 60))
def test_batches_and_encodings_add_up(case, cut):
    classes, true, predicted = case
    hot = np.eye(classes)
    first = ConfusionMatrix(classes).update(hot[true[:cut]], hot[predicted[:cut]] * 9 - 4)
    rest = ConfusionMatrix(classes).update(true[cut:, None], predicted[cut:].tolist())
    assert ((first + rest).counts == ConfusionMatrix(classes).update(true, predicted).counts).all()


def test_rows_are_true_classes_and_the_size_is_fixed():
    matrix = ConfusionMatrix(3).update([0, 0, 1], [0, 1, 1])
    assert matrix.counts.tolist() == [[1, 1, 0], [0, 1, 0], [0, 0, 0]]
    assert (matrix.sensitivity[0], matrix.precision[0]) == (0.5, 1)
    view = matrix.one_against_rest(0)
    assert (view.false_negatives, view.false_positives, view.positive) == (1, 0, "class 0")
    matrix.reset()
    assert matrix.counts.tolist() == [[0] * 3] * 3


def test_ties_go_to_the_lowest_index():
    assert ConfusionMatrix(3).update([2], [[0, 5, 5]]).counts[2, 1] == 1
    assert ConfusionMatrix(2).update([1, 1], [[0.5], [0.51]]).counts[1].tolist() == [1, 1]


@pytest.mark.parametrize(
    "predicted", [[3], [-1], [0.4], [np.nan], [[0, np.nan, 1]], [[1, 0]], [0, 1], [[0, 0, 0]]]
)
def test_bad_input_changes_nothing(predicted):
    matrix = ConfusionMatrix(3)
    with pytest.raises(ValueError, match="predicted"):
        matrix.update([0], predicted)
    assert not matrix.counts.any()


@pytest.mark.parametrize("row", [[0, 0, 0], [0, 1, 1]])
def test_a_label_must_name_one_class(row):
    with pytest.raises(ValueError, match="Row 1 of true names no one class"):
        ConfusionMatrix(3).update([[0.1, 0.8, 0.1], row], [1, 1])
