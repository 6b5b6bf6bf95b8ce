"""The demo: real flights through the same pipeline, with no broker."""

from pathlib import Path

FLIGHTS = Path(__file__).with_name("flights.csv.gz")
