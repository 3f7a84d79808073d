"""Checks which optional packages work on this machine, and installs those that are missing.

`check` and `install` are the entry points. Both try packages in a child process, `probe`.
"""
