from ordfit.inference.nuts import program
from ordfit.settings import Settings
from tests.deployment import compose

RESERVED_CONNECTIONS = 3  # Postgres's superuser_reserved_connections


def test_thirty_two_workers_fit_in_postgres_connections_on_any_host():
    """By the formulas in the manual."""
    cores = int(compose.services()["worker"]["environment"]["ORDFIT_CORES"])
    defaults = {name: field.default for name, field in Settings.model_fields.items()}
    worker, api = 2 * (cores + 2) + 1, 2 * defaults["pool_size"] + defaults["api_helpers"] + 2
    assert 32 * worker + api + RESERVED_CONNECTIONS <= int(compose.postgres_settings()["max_connections"])


def test_the_images_program_serves_every_processor(tmp_path, cache, monkeypatch):
    assert "ordfit install --no-servers --portable" in (compose.ROOT / "Dockerfile").read_text()
    toolchain = program.ensure_toolchain(cache)
    monkeypatch.setattr(program, "ensure_toolchain", lambda _: toolchain)

    def paths_on_two_processors():
        for processor in ("one", "another"):
            monkeypatch.setattr(program, "_processor", lambda *_, name=processor: name)
            yield program.program_path(tmp_path)

    assert len(set(paths_on_two_processors())) == 2
    portable = program.program_path(tmp_path, portable=True)
    portable.parent.mkdir()
    portable.touch()
    assert set(paths_on_two_processors()) == {portable}
