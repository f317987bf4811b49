"""CmdStan and the compiler that builds its programs."""

from dataclasses import dataclass
from pathlib import Path

from ordfit.local.environments import Recipe, ensure_environment

STAN = Recipe("stan", "CmdStan and its compiler", ("cmdstan 2.39.*",))


@dataclass(frozen=True)
class Toolchain:
    cmdstan: Path  # the directory that holds CmdStan's makefile
    environment: dict[str, str]  # every variable that `make` needs, to pass as a subprocess's `env`


def ensure_toolchain(cache: Path) -> Toolchain:
    """The toolchain, installed on first use. Raises StartError if that fails."""
    environment = ensure_environment(STAN, cache)
    return Toolchain(Path(environment.activation["CMDSTAN"]), environment.variables)
