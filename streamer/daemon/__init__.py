"""The daemon: streams on Kafka partitions, and the wiring around them."""
