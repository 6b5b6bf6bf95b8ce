"""What is kept of a stream under either model, and what the detector asks of a model."""
