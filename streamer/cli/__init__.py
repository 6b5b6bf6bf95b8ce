"""The `flowshift` command: one module for each subcommand."""
