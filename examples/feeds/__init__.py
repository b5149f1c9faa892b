"""Polls RSS and Atom feeds, publishes their items, and reports its work as jobs."""
