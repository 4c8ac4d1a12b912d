"""The numbers that shape a model's probabilities, and its checks on new rows."""

from dataclasses import dataclass

from gpucx.stacking import Prior


@dataclass(frozen=True)
class ModelSettings:
    """The module named above each group explains its terms."""

    # Calibration (calibration.py). The priors keep a small validation set from deciding alone.
    calibration_prior: Prior = Prior(weights=2.0, biases=2.0)
    frequency_prior_rows: float = 10.0  # pseudo-observations of the training class frequencies

    # Recognising training rows (fingerprints.py): matches must exceed the number that new rows
    # would have by this many standard errors.
    match_standard_errors: float = 3

    # Comparing new rows with the training rows (drift.py).
    sample_rows: int = 5000  # of either table, which bounds the cost
    typical_row_sample: int = 500  # rows of each class, that its medians and modes are taken from
    min_drift_rows: int = 10  # fewer rows may by accident all lack a value, or all be high or low
    # An empty column is an error if, at its missing rate in training, that is this improbable.
    max_empty_probability: float = 1e-3
    # Warn if the fraction of a column that is missing or unseen has grown by more than this.
    max_unusable_increase: float = 0.5
    # Warn if more than this fraction of a column is over a whole training range outside that range.
    max_far_fraction: float = 0.1
    # Warn if the median is outside the central 90% of training, by this fraction of that interval.
    median_margin: float = 0.25
    # Warn if the median absolute value has changed by this factor, which suggests another unit.
    unit_change_factor: float = 5.0
    max_described_columns: int = 3  # whose ranges a warning gives; it only names the others


DEFAULT_MODEL_SETTINGS = ModelSettings()
