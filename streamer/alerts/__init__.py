"""Alerts on their way to people: the alert record, and the receivers that it is sent on to."""
