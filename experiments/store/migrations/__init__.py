"""What it takes to use a run of release 0.3.0, beyond upgrading the content of each file.

These steps need the events or the whole folder. The others are in `dcsr.tables.stored.formats`.
"""
