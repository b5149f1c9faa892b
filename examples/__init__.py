"""Services built on the Hookledger client."""
