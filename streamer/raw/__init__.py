"""Building periods from a topic of single flows.

raw topic -> `split` -> partials topic -> `merge` -> the detector's input topic
"""
