"""The power of a test, by fitting a model to data that is drawn from it."""
