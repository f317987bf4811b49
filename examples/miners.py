"""Black lung disease among coal miners (Ashford 1959): continuation ratios from a table of counts."""

from pathlib import Path

from ordfit.client import Client

client = Client()
miners = Path(__file__).parents[1] / "tests/data/miners.csv"
model = {
    "family": "cratio",
    "method": "ml",
    "weights": "n",
    "levels": {"severity": ["normal", "mild", "severe"]},
}

# With a slope at each step, this is two logistic regressions: ill or not, and then severely or not.
fit = client.fit("severity ~ cs(exposure)", miners, **model)
print(fit)

ratios = fit.predict({"exposure": 42}, scale="conditional")
probabilities = fit.predict({"exposure": 42})
for table in (ratios, probabilities):
    print(table.select("category", "estimate", "lower", "upper"))

common = client.fit("severity ~ exposure", miners, **model)
comparison = client.compare(fit, common)
print(common, comparison, sep="\n\n")
