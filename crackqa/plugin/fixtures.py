"""The fixtures. A test that takes one is a gate."""

from typing import TYPE_CHECKING

import pytest

from crackqa.plugin.detector import DETECTOR
from crackqa.plugin.measure import Measure

if TYPE_CHECKING:
    from crackqa.record import Gate
    from crackqa.result import Evaluation
    from crackqa.samples.dataset import Dataset
    from crackqa.scoring.predictions import Predictions
    from crackqa.scoring.scored_model import PredictionSource


@pytest.fixture(scope="session")
def crackqa_data(pytestconfig: pytest.Config) -> Dataset:
    """The validation set: `paths`, `labels` and `classes`."""
    return pytestconfig.stash[DETECTOR].or_fail(lambda run: run.data)


@pytest.fixture(scope="session")
def crackqa_model(pytestconfig: pytest.Config) -> PredictionSource:
    """The model, restored on first use: `predict(batch)` and `info`."""
    return pytestconfig.stash[DETECTOR].or_fail(lambda run: run.open_model())


@pytest.fixture(scope="session")
def crackqa_evaluation(
    pytestconfig: pytest.Config, crackqa_data: Dataset, crackqa_model: object
) -> Evaluation:
    """Every gate, metric and finding."""
    return pytestconfig.stash[DETECTOR].or_fail(lambda run: run.evaluate(crackqa_model))


@pytest.fixture(scope="session")
def crackqa_predictions(crackqa_evaluation: Evaluation) -> Predictions:
    """Each image's label, prediction and scores."""
    return crackqa_evaluation.predictions


@pytest.fixture
def crackqa_measure(request: pytest.FixtureRequest) -> Measure:
    """Asserts a figure and shows it in every output: `crackqa_measure(x, at_most=5, unit="ms")`."""
    return Measure(request.node)


@pytest.fixture
def crackqa_gate(request: pytest.FixtureRequest, crackqa_evaluation: Evaluation) -> Gate:
    """The gate that one of crackqa.suite's tests asserts."""
    return crackqa_evaluation.gate(request.param.id)
