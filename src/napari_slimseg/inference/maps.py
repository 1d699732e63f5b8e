"""Probabilities at an image's own size."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from napari_slimseg.inference.prediction import Prediction


class ProbabilityMaps(Mapping[str, np.ndarray]):
    """Each class's probability from 0 to 1, by its name, as float32 in the axis order of `Mask.labels`.

    A map is made when it is asked for, since all of a large scan's would take gigabytes. Background's is 1 less the
    sum of a model's. A piece that the clean-up removed keeps a quarter of its probability.

    Parameters
    ----------
    shape
        The image's.
    predictions
        Of one or more models. Where they share a class, the last counts.
    """

    def __init__(self, shape: tuple[int, ...], predictions: Sequence[Prediction]) -> None:
        self._shape = shape
        self._outputs = {
            entry.name: (prediction, output)
            for prediction in predictions
            for output, entry in enumerate(prediction.classes, 1)
        }

    def __getitem__(self, name: str) -> np.ndarray:
        prediction, output = self._outputs[name]
        return prediction.enlarged(output).reshape(self._shape)

    def __contains__(self, name: object) -> bool:
        return name in self._outputs

    def __iter__(self) -> Iterator[str]:
        return iter(self._outputs)

    def __len__(self) -> int:
        return len(self._outputs)
