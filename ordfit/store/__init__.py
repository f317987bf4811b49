"""Tables and queries: the only SQL.

A query is a plain function whose first argument is a connection. `Database` and `AsyncDatabase` run
it, so that each is written once for threads and for the event loop:

    job = await database.read(jobs.get, owner, job_id)
"""
