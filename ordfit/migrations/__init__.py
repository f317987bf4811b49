"""Alembic's scripts. `ordfit migrate` runs them; a new one is a new file in `versions`."""
