"""Jobs and batches, as their owners and the workers see them, and how each learns of a change."""
