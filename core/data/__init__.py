"""Flows, periods and the table of pairs, with the arrays that they are kept and saved in."""
