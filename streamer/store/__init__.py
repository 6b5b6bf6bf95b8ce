"""What is kept of each stream, in SQLite: a cache beside Kafka, the whole store without it."""
