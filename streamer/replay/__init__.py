"""Replays and backtests: periods from files or a topic, through the pipeline, to outputs."""
