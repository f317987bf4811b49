"""The worker: a Celery process with a reconciler, and one task process for each core."""
