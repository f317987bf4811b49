"""Ordinal regression as a service."""
