"""Type II tests of a model's terms, by Wald's statistic or the likelihood ratio."""
