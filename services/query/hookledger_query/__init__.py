"""Projects the log into MongoDB and serves the read API."""
