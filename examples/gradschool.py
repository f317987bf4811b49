"""Applying to graduate school, by maximum likelihood: links by AIC, a new student, and parallel slopes."""

from pathlib import Path

import polars as pl

from ordfit.client import Client

client = Client()
students = pl.read_csv(
    Path(__file__).parents[1] / "tests/data/gradschool.csv",
    schema_overrides={
        "apply": pl.Enum(["unlikely", "somewhat likely", "very likely"]),
        "pared": pl.Enum(["nograd", "grad"]),
    },
)

formula = "apply ~ pared + private + gpa"
fit = client.fit(formula, students, method="ml", test_parallel=True)
print(fit, fit["b[private]"].meaning, sep="\n", end="\n\n")

others = [client.fit(formula, students, method="ml", link=link) for link in ("probit", "cloglog")]
links = client.compare(fit, *others)
print(links)

student = {"pared": "grad", "private": 0, "gpa": 3.5}
probabilities = fit.predict(student)
cumulative = fit.predict(student, scale="cumulative")
print(probabilities.select("category", "estimate", "lower", "upper", at_most=cumulative["estimate"]))

# `private` comes nearest to failing the test of parallel slopes, so give it a slope at each threshold.
partial = client.fit("apply ~ pared + cs(private) + gpa", students, method="ml")
relaxed = client.compare(fit, partial)
print(partial, relaxed, sep="\n\n")
