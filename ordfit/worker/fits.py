"""The work itself. The main process imports this before it forks, so no job waits for an import."""

from ordfit.fitting import fit
from ordfit.model.design import Design
from ordfit.sampling.program import ensure_program
from ordfit.sampling.run import Run
from ordfit.settings import Settings
from ordfit.store.leases import Blobs


def work(design: bytes, run: Run) -> tuple[bytes, Blobs]:
    fitted = fit(Design.from_bytes(design), run)
    return fitted.result.model_dump_json().encode(), fitted.parts


def prepare(settings: Settings) -> None:
    """Install and compile ahead of the first job that samples."""
    ensure_program(settings.cache_dir)
