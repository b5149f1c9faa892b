"""What the write API and the read API share."""
