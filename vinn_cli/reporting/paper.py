"""The paper's figures: phone error on TIMIT's core test set, from Graves (2011).

None of them was measured by this project.
"""

from typing import NamedTuple


class PaperRow(NamedTuple):
    name: str
    error: float
    epochs: int


ROWS = {
    "adaptive_l1": PaperRow("Adaptive L1", 49.0, 7),
    "adaptive_l2": PaperRow("Adaptive L2", 35.1, 421),
    "adaptive_mean_l2": PaperRow("Adaptive mean L2", 28.0, 53),
    "l2": PaperRow("L2", 27.4, 59),
    "maximum_likelihood": PaperRow("Maximum likelihood", 27.1, 44),
    "l1": PaperRow("L1", 26.0, 545),
    "adaptive_mean_l1": PaperRow("Adaptive mean L1", 25.4, 765),
    "weight_noise": PaperRow("Weight noise", 25.4, 220),
    "adaptive_prior_weight_noise": PaperRow("Adaptive prior weight noise", 24.7, 260),
    "adaptive_weight_noise": PaperRow("Adaptive weight noise", 23.8, 384),
}
BASELINE = "maximum_likelihood"
