"""Reads the history in MongoDB. Query alone writes it, and every service may read it."""
