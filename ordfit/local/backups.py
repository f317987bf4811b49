"""Backups in pg_dump's custom format, which hold everything: jobs, results, data sets and keys."""

import os
import subprocess
import tempfile
from pathlib import Path

from psycopg.conninfo import make_conninfo

from ordfit.local.errors import StartError
from ordfit.store.postgres.database import connection_parameters


def dump(programs: Path, database_url: str, file: Path) -> None:
    """Write one consistent snapshot, while the service runs. Only a whole backup ever has the file's name."""
    with tempfile.TemporaryDirectory(prefix=".ordfit-", dir=file.parent) as directory:
        temporary = Path(directory) / "backup"
        temporary.touch(mode=0o600)
        options = ["--format=custom", "--compress=zstd", f"--file={temporary}"]
        _run(programs / "pg_dump", options, database_url)
        temporary.replace(file)


def restore(programs: Path, database_url: str, file: Path) -> None:
    """Load a backup, all or nothing. Tables that are already there make it fail, so it overwrites nothing."""
    options = ["--single-transaction", "--no-owner", "--no-privileges", str(file.absolute())]
    _run(programs / "pg_restore", options, database_url)


def _run(program: Path, options: list[str], database_url: str) -> None:
    parameters = connection_parameters(database_url, "ordfit backup")
    password = parameters.pop("password", None)  # anyone on the machine can read a command line
    ended = subprocess.run(
        [program, *options, "--no-password", "--dbname", make_conninfo(**parameters)],
        env=os.environ | ({"PGPASSWORD": password} if password else {}),
        stderr=subprocess.PIPE,
        text=True,
        errors="replace",
    )
    if ended.returncode != 0:
        # Further lines may quote a row.
        raise StartError(ended.stderr.partition("\n")[0] or f"{program.name} was killed.")
