"""The model of the TREE paper."""
