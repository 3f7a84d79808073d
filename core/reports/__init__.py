"""Reports, each one HTML file that needs nothing else to be shown.

`page`, `charts` and `pictures` are the building blocks. Each of the other modules writes one kind of report.
"""
