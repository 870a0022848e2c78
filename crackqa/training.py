"""Watch a confusion matrix while a model trains."""

from typing import Any

import keras
import numpy as np
from numpy.typing import ArrayLike

from crackqa.arrays import Array
from crackqa.metrics.confusion import ConfusionMatrix
from crackqa.record import TwoClassView


class _BatchCounts(keras.metrics.Metric):  # type: ignore[misc]
    """Hands the monitor the labels, which a callback never sees. Its own value is the accuracy."""

    def __init__(self, num_classes: int, from_logits: bool, name: str = "confusion", **kwargs: Any):
        super().__init__(name=name, **kwargs)
        self.num_classes, self.from_logits = num_classes, from_logits
        # The last row and column count what names no class. TensorFlow keeps int32 variables off
        # the GPU, where XLA then cannot reach them; "int" is int64 there.
        shape = (num_classes + 1, num_classes + 1)
        self.counts = self.add_variable(shape, initializer="zeros", dtype="int", name="counts")

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        ops = keras.ops
        true = self._one_hot(y_true, is_label=True)
        predicted = self._one_hot(y_pred, is_label=False)
        added = ops.matmul(ops.transpose(true), predicted)
        self.counts.assign_add(ops.cast(added, self.counts.dtype))

    def _one_hot(self, values: Any, *, is_label: bool) -> Any:
        ops, classes = keras.ops, self.num_classes
        values = ops.cast(values, "float32")
        if len(values.shape) > 1 and values.shape[-1] == classes:
            highest = ops.equal(values, ops.max(values, axis=-1, keepdims=True))
            winners = ops.count_nonzero(highest, axis=-1)
            valid = ops.equal(winners, 1) if is_label else ~ops.any(ops.isnan(values), axis=-1)
            indices = ops.argmax(values, axis=-1)
        elif self.from_logits and not is_label:
            valid, indices = ops.isfinite(values), values > 0
        elif classes == 2:
            valid, indices = ops.logical_and(values >= 0, values <= 1), values > 0.5
        else:
            valid, indices = ops.equal(values, ops.clip(ops.round(values), 0, classes - 1)), values
        indices = ops.where(valid, ops.cast(indices, "int32"), classes)
        return ops.one_hot(ops.reshape(indices, (-1,)), classes + 1, dtype="float32")

    def result(self) -> Any:
        counts = keras.ops.cast(self.counts, "float32")
        return keras.ops.divide_no_nan(keras.ops.trace(counts[:-1, :-1]), keras.ops.sum(counts))

    def get_config(self) -> dict[str, Any]:
        return {"name": self.name, "num_classes": self.num_classes, "from_logits": self.from_logits}


keras.saving.register_keras_serializable("crackqa")(_BatchCounts)


class ConfusionMonitor(keras.callbacks.Callback):  # type: ignore[misc]
    """Sums the matrix over training batches, logs it every `every` steps, and starts again.

    Accuracy is over all classes; sensitivity and specificity are for the class `positive`.
    In your own loop, call `update(labels, scores)` each step. With Keras, pass
    `compile(metrics=[monitor.metric])` and `fit(callbacks=[monitor])`. Set `from_logits` if the
    model's only output is a logit.
    """

    def __init__(
        self,
        num_classes: int,
        *,
        positive: int,
        every: int = 100,
        from_logits: bool = False,
        log: Any = print,
    ) -> None:
        super().__init__()
        if every < 1:
            raise ValueError("every must be at least 1.")
        self.matrix = ConfusionMatrix(num_classes)
        self.matrix.one_against_rest(positive)  # refuses a wrong index now, not after `every` steps
        self.positive, self.every, self.log = positive, every, log
        self.metric = _BatchCounts(num_classes, from_logits)
        self.step = 0
        self.history: list[tuple[int, ConfusionMatrix]] = []
        self._before: Array = self._counts()

    def update(self, true: ArrayLike, predicted: ArrayLike) -> None:
        """One training step."""
        if self.metric.from_logits and np.shape(predicted)[1:] in ((), (1,)):
            predicted = np.asarray(predicted) > 0
        self.matrix.update(true, predicted)
        self._advance(self.step + 1)

    # Keras resets metrics each epoch and fills them in validation, so only what a training batch
    # adds is taken.
    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._before, self._first_batch = self._counts(), batch

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        added = self._counts() - self._before
        if not added.any():
            raise ValueError("The monitor saw no labels: compile(metrics=[monitor.metric]).")
        if labels := added[-1].sum():
            raise ValueError(
                f"{labels} labels of this batch name no class from 0 to {len(added) - 2}. Count "
                "the classes from 0, and check num_classes."
            )
        if added[:, -1].any():
            raise ValueError("Some scores are NaN, or a lone logit that needs from_logits=True.")
        self.matrix.counts += added[:-1, :-1]
        self._advance(self.step + 1 + batch - self._first_batch)

    def _counts(self) -> Array:
        return np.array(keras.ops.convert_to_numpy(self.metric.counts), np.int64)

    def _advance(self, step: int) -> None:
        due = step // self.every > self.step // self.every
        self.step = step
        if not due:
            return
        view: TwoClassView = self.matrix.one_against_rest(self.positive)
        positives = view.true_positives + view.false_negatives
        negatives = view.true_negatives + view.false_positives
        self.log(
            f"step {step}: accuracy {self.matrix.accuracy:.3f}, "
            f"sensitivity {format(view.sensitivity, '.3f') if positives else 'n/a'}, "
            f"specificity {format(view.specificity, '.3f') if negatives else 'n/a'} "
            f"(positive: {view.positive}; {positives + negatives} images)"
        )
        self.history.append((step, self.matrix))
        self.matrix = ConfusionMatrix(self.matrix.num_classes)
