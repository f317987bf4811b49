"""Each owner's endpoint, and the outbox of messages to it."""
