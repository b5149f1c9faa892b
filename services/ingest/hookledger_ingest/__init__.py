"""The write API and the consumer of the `requests` topic."""
