"""From a request and its data to a checked design."""
