"""Holds waiting deliveries on disk and releases them when they are due."""
