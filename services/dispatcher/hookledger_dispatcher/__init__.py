"""Sends deliveries and records every attempt."""
