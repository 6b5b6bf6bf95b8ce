"""The HTTP server, its API, the page, and the report that is the same page in one file."""
