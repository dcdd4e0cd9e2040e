"""The LDA check: do a space's features tell data sets apart, and do its flow's samples land in the right one?"""

import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis


class SetClassifier:
    """Each named set of features is a class. It trains on the even rows, and is tested on the odd ones."""

    def __init__(self, sets: dict[str, np.ndarray]) -> None:
        training = [features[::2] for features in sets.values()]
        self._held_out = {name: features[1::2] for name, features in sets.items()}
        # Shrunk, because a space can have more features than there are images.
        self._lda = LinearDiscriminantAnalysis("eigen", shrinkage="auto", priors=np.full(len(sets), 1 / len(sets)))
        self._lda.fit(np.concatenate(training).astype(float), np.repeat(list(sets), list(map(len, training))))

    @property
    def accuracy(self) -> float:
        return float(np.mean([self.share(name, features) for name, features in self._held_out.items()]))

    def share(self, name: str, features: np.ndarray) -> float:
        """Of these features, the share that it assigns to the named set."""
        return float((self._lda.predict(features) == name).mean())

    def projections(self, **others: np.ndarray) -> dict[str, np.ndarray]:
        """The held-out rows and any others, N x 2. With only two sets, the second axis carries no information."""
        return {name: features @ self._lda.scalings_[:, :2] for name, features in (self._held_out | others).items()}
