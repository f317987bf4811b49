"""Fixtures for the tests of the Stan program."""

import pytest


@pytest.fixture
def many_joint_directions(monkeypatch):
    """Data small enough for finite differences would seldom need step 5 of the change of variables."""
    monkeypatch.setattr("ordfit.inference.nuts.joint_directions._LEAST_PRECISION", 0.9)
    monkeypatch.setattr("ordfit.inference.nuts.joint_directions._MOST_PRECISION", 1.1)
