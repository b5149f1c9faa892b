"""The Kafka runtime: topics, reading, appending and owning partitions."""
