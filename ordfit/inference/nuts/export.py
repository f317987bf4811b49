"""A fit as a program and data that run in plain CmdStan."""

from ordfit.inference.nuts.source import program_text
from ordfit.inference.nuts.stan_data import stan_data, to_json
from ordfit.inference.posterior.density import PosteriorDensity
from ordfit.inference.posterior.modes import find_modes
from ordfit.model.design.design import Design


def stan_export(design: Design) -> tuple[str, bytes]:
    """The program and its JSON data. Its `estimates` are thresholds, b, b_cs and b_disc in user units."""
    density = PosteriorDensity.of(design)
    in_disc = density.to_user[:, density.layout.b_disc].any(axis=1)
    estimates = {
        "n_estimates": len(density.to_user),
        "n_disc_estimates": int(in_disc.sum()),
        "to_estimates": density.to_user,
    }
    return program_text(), to_json(stan_data(density, find_modes(density)[0]) | estimates)
