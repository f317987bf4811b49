"""How well a fit predicts rows that it has not seen, and its predictions for a whole table."""
