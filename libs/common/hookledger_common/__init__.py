"""What the four services share: events, configuration and the Kafka runtime."""
