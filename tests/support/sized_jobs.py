"""Requests of any size and shape, with data drawn from a cumulative model."""

import numpy as np


def sized_body(formula, rows, categories=5, numbers=0, groups=None, **options):
    """`{x}` in the formula stands for the sum of `numbers` columns. `groups` gives each factor's levels.

    With `categories` None, the response is continuous.
    """
    random = np.random.default_rng(1)
    data, latent = {}, random.logistic(size=rows)
    for number in range(numbers):
        data[f"x{number}"] = x = random.uniform(-1, 1, rows).round(4)
        latent += x / np.sqrt(numbers)
    for name, levels in (groups or {}).items():
        data[name] = level = random.permutation(rows) % levels
        latent += random.normal(0, 0.5, levels)[level]
    data["y"] = 1 + latent.argsort().argsort() * (categories or rows) // rows
    formula = formula.format(x=" + ".join(f"x{number}" for number in range(numbers)))
    return {"formula": formula, "data": {name: own.tolist() for name, own in data.items()}, **options}


def with_long_labels(body, names, length):
    return body | {
        "data": body["data"] | {n: [f"{n}{v}".ljust(length, "a") for v in body["data"][n]] for n in names}
    }
