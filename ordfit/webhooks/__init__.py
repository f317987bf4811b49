"""Delivering the outbox to the owners' endpoints, as Standard Webhooks (standardwebhooks.com)."""
