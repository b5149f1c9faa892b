"""Servers, receivers and helpers that the tests share."""
