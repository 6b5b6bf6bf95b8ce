"""Everything around the detector: files, Kafka, state, alerts, metrics, HTTP and the commands."""
