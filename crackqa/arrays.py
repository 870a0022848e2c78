"""The array type that every stage passes on."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
