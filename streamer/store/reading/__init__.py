"""The store as the page, the API and the metrics read it. `reader.read_store` is the way in."""
