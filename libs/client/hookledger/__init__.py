"""A typed client for the Hookledger API."""
