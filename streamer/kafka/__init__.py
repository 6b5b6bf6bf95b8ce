"""Kafka: connections, topics, and a loop that commits output, state and offsets together."""
