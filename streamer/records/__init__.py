"""Input records: one period of one stream, as JSON or binary, whole or in parts."""
