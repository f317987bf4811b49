"""Every limit of the product, with its default."""

from pydantic import BaseModel, ConfigDict, PositiveFloat, PositiveInt

from ordfit.errors import Fault, InvalidInput

MB = 2**20


class Limits(BaseModel):
    """Each limit is checked before the memory that it guards is spent."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    body_bytes: PositiveInt = 256 * MB
    unpacked_bytes: PositiveInt = 512 * MB  # of an xlsx or Parquet file
    rows: PositiveInt = 1_000_000
    table_columns: PositiveInt = 5_000
    table_cells: PositiveInt = 50_000_000  # rows × columns of the data
    observations: PositiveInt = 10**12  # the sum of the weights
    categories: PositiveInt = 500
    continuous_values: PositiveInt = 100_000  # distinct, of a continuous response
    thresholds: PositiveInt = 2_000  # of all the levels of `thresholds_by` together
    design_columns: PositiveInt = 500
    design_cells: PositiveInt = 60_000_000  # rows × design columns
    coefficients: PositiveInt = 5_000  # a cs() column has one at each threshold
    group_levels: PositiveInt = 50_000  # of one group term
    group_terms: PositiveInt = 20
    group_coefficients: PositiveInt = 30  # of one group term
    label_length: PositiveInt = 2_000  # of a level or a category, which names repeat
    formula_length: PositiveInt = 20_000
    formula_depth: PositiveInt = 20
    draw_values: PositiveInt = 250_000_000  # draws × parameters, single random effects included
    name_bytes: PositiveInt = 128 * MB  # of the levels of all the group terms
    memory_bytes: PositiveInt = 16_384 * MB  # of one job, as estimated
    stored_bytes: PositiveInt = 4096 * MB  # likewise
    prediction_rows: PositiveInt = 10_000
    analysis_values: PositiveInt = 20_000_000_000  # probabilities in one prediction, effects or check call
    export_values: PositiveInt = 20_000_000  # draws × parameters in one download
    scored_values: PositiveInt = 200_000_000  # rows × columns of a scoring job's answer
    power_fits: PositiveInt = 200_000  # sizes × replicates of a power job
    batch_jobs: PositiveInt = 10_000
    batch_rows: PositiveInt = 20_000_000  # of all its jobs together
    batch_bytes: PositiveInt = 1024 * MB  # of its jobs' data, as stored
    batch_parameters: PositiveInt = 1_000_000  # of all its jobs together: the rows of its table of results
    queued_jobs: PositiveInt = 20_000  # of one owner
    waiting_requests: PositiveInt = 2_000  # one owner's event streams and `Prefer: wait`s, in one API process
    run_seconds: PositiveFloat = 6 * 3600

    def check(self, limit: str, amount: int, pointer: str, subject: str, advice: str = "") -> None:
        """Refuse an `amount` above the named limit. `subject` has a `{}` where the amount goes."""
        allowed = getattr(self, limit)
        if amount > allowed:
            before, _, after = subject.rpartition("{}")
            shown = f"{amount:,}" if amount < 10**18 else "more than 10^18"
            detail = f"{before}{shown}{after}, above the limit `{limit}` of {allowed:,}. {advice}"
            raise InvalidInput(Fault(pointer, detail.strip()))
