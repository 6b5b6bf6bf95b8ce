"""Made-up streams whose changes are known."""
