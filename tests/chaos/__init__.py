"""Jobs run through faults, on separate real processes. `python -m tests.chaos` is the long, seeded form."""
