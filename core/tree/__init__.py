"""The TREE search, which both models share."""
