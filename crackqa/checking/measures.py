"""Every metric, gated or not."""

from crackqa.metrics.definitions import OVERALL, PER_CLASS, Metric, Tally
from crackqa.record import Metrics
from crackqa.samples.classes import no_crack_class
from crackqa.scoring.predictions import Predictions
from crackqa.settings.schema import Settings


def measure(predictions: Predictions, settings: Settings) -> Metrics:
    """Untested classes stay out of the averages; predicting one is still a mistake."""
    classes, matrix = predictions.data.classes, predictions.matrix
    no_crack, tally = no_crack_class(classes, settings), Tally.of(matrix.counts)

    def value(name: str, over: tuple[int, ...]) -> float:
        return float(Metric(name, over).exact(tally))

    return Metrics(
        **{name: value(name, classes.tested) for name in OVERALL},
        per_class={
            classes.names[index]: {name: value(name, (index,)) for name in PER_CLASS}
            for index in classes.tested
        },
        crack=matrix.crack_view(no_crack)
        if no_crack is not None and no_crack in classes.tested
        else None,
    )
