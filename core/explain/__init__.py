"""From verdicts to events that say what moved."""
