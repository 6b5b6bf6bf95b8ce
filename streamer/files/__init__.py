"""Flow files as people have them.

`sources` tells a file's format, and opens it as a `Table` (formats/). `long` or `wide` finds the
flows in it and hands on their cells, `cleaning` reads the cells, and `FlowHistory` sorts them.
"""
