"""A model's names, which can be far longer than its data: each level of g:h repeats two labels."""

from collections.abc import Sequence

import msgspec
import numpy as np

from ordfit.data.labels import Label
from ordfit.likelihood.collapse import rank_rows, representatives
from ordfit.limits import Limits
from ordfit.model.frame import ModelFrame
from ordfit.model.terms.group import GroupTerm


def label_bytes(labels: Sequence[Label]) -> int:
    """As they are stored."""
    return len(msgspec.json.encode(labels))


def check_group_names(groups: Sequence[GroupTerm], frame: ModelFrame, limits: Limits) -> None:
    """Before any of them is spelled out."""
    names = {name for group in groups for name in group.variables}
    lengths = {
        name: np.array([len(msgspec.json.encode(label)) for label in frame.variables[name].levels])
        for name in names
    }
    longest = sum(int(lengths[name].max(initial=0)) for group in groups for name in group.variables)
    if longest * frame.rows <= limits.name_bytes:
        return
    total = 0
    for group in groups:
        first = representatives(*rank_rows([frame.codes[name] for name in group.variables], frame.rows))
        total += sum(int(lengths[name][frame.codes[name][first]].sum()) for name in group.variables)
        subject = "The names of the groups' levels take at least {} bytes"
        advice = "Each level of g:h repeats a label of g and one of h. Shorten the labels, or number them."
        limits.check("name_bytes", total, "/formula", subject, advice)
