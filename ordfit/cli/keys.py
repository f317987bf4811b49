"""`ordfit keys`: API keys, managed directly in the database."""

from typing import Annotated

import typer

from ordfit.cli.local_store import open_database
from ordfit.cli.server_commands import DataDir
from ordfit.local.errors import StartError

app = typer.Typer(
    help="Create, list and revoke API keys, at ORDFIT_DATABASE_URL or else in the embedded database.",
    no_args_is_help=True,
)


@app.command()
def create(
    owner: Annotated[str, typer.Argument(help="Who it is for. The keys of one owner see the same jobs.")],
    data_dir: DataDir = None,
) -> None:
    """Make a key and print it, once. From the first key on, every request needs one."""
    from ordfit.store import keys
    from ordfit.store.records import LOCAL_OWNER

    with open_database(data_dir) as database:
        first = not database.read(keys.list_all)
        try:
            key, secret = database.write(keys.create, owner)
        except keys.BadOwner as error:
            raise typer.BadParameter(str(error), param_hint="OWNER") from None
    typer.echo(secret)  # alone on standard output, for KEY=$(ordfit keys create ...)
    typer.echo(f"That is key {key.id}, for {owner}. Only its hash is stored, so keep it now.", err=True)
    if first:
        typer.echo(
            "From now on every request needs a key, on loopback too. What was submitted without one "
            f"belongs to the owner `{LOCAL_OWNER}`.",
            err=True,
        )


@app.command("list")
def list_keys(data_dir: DataDir = None) -> None:
    """Show each key's id, owner and dates."""
    from ordfit.store import keys

    with open_database(data_dir) as database:
        found = database.read(keys.list_all)
    if not found:
        typer.echo("There are no keys. Make one with `ordfit keys create OWNER`.", err=True)
        return
    width = max(len("OWNER"), *(len(key.owner) for key in found))
    typer.echo(f"{'ID':12}  {'OWNER':{width}}  {'CREATED (UTC)':16}  STATUS")
    for key in found:
        status = f"revoked {key.revoked_at:%Y-%m-%d %H:%M}" if key.revoked_at else "active"
        typer.echo(f"{key.id}  {key.owner:{width}}  {key.created_at:%Y-%m-%d %H:%M}  {status}")


@app.command()
def revoke(
    key: Annotated[str, typer.Argument(help="The id that `ordfit keys list` shows, or the key itself.")],
    data_dir: DataDir = None,
) -> None:
    """Make a key stop working. Its owner's jobs and data stay."""
    from ordfit.store import keys

    with open_database(data_dir) as database:
        revoked = database.write(keys.revoke, key)
    if revoked is None:
        raise StartError("There is no such key. `ordfit keys list` shows their ids.")
    typer.echo(f"Key {revoked.id}, of {revoked.owner}, is revoked.")
