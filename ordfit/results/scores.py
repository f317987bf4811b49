"""How well a fit predicts observations that it has not seen."""

from ordfit.results.record import Number, Record


class ScoreFigures(Record):
    elpd: Number = None
    """The sum of the log probabilities of the observed categories. Higher is better."""
    se: Number = None
    """Of `elpd`."""
    log_score: Number = None
    """`elpd` for one observation."""
    ranked_probability_score: Number = None
    """The squared error of P(Y ≤ k), averaged over the thresholds. From 0, which is perfect, to 1."""
    accuracy: Number = None
    """The share of observations that are in their most likely category."""
    mean_absolute_error: Number = None
    """Of the predicted median, in the response's own numbers or else in categories."""
    concordance: Number = None
    """Of the pairs with different responses, the share that the predicted means put in the right order."""


class CalibrationBin(Record):
    """Observations with similar predictions."""

    predicted: float
    observed: float
    lower: float
    """With `upper`, Wilson's interval for `observed`."""
    upper: float
    observations: int


class Calibration(Record):
    """The predicted probabilities of being above one threshold, against what happened."""

    threshold: int
    """From 1."""
    label: str
    """The categories on either side of it."""
    event: str
    """Such as `P(relief > none)`."""
    observed: float
    """The share of observations above it."""
    predicted: float
    """The mean predicted probability."""
    brier_score: float
    baseline_brier_score: float
    intercept: Number
    """What must be added to every predicted logit to match the observed share. Ideally 0."""
    slope: Number
    """Of a logistic regression on the predicted logits. Ideally 1; less means that they are too extreme."""
    bins: list[CalibrationBin]


class Scores(ScoreFigures):
    observations: int
    """Those that were scored, each row as many times as its count."""
    rows: int
    unscored: int
    """Observations that were left out: see `notes`."""
    baseline: ScoreFigures
    """The scores of predicting the fitted rows' category shares for everyone."""
    calibration: list[Calibration]
    """At each threshold or, if there are over 20, at 20 that divide the observations evenly."""
    notes: list[str]


class CrossValidation(Scores):
    """Each observation is scored by a fit without its fold."""

    folds: int
    seed: int
    by: str | None
    """The column whose levels were held out whole."""
    failed_folds: int
    """Their observations are `unscored`."""
