"""One `Table` for each kind of file."""
