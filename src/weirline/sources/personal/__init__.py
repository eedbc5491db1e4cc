"""Personal data: columns that are excluded or hashed, and rows that are forgotten.

A worker rewrites or deletes what the bucket holds, and leaves a marker. It may not delete the old
versions of objects, so a command does that with its caller's rights: see `old_versions.py`.
"""
