"""Independence Metropolis chains, whose proposal is Laplace's approximation with heavier tails."""
