"""Connections, and the techniques that the queries share. Nothing here names a table."""
