"""The `hookledger` command."""
