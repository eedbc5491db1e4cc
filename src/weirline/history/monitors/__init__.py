"""Notice bad data that no test looks for, from the bucket alone."""

# The supplied DAG that does the watching.
DAG = "weirline-monitors"
SILENT_AFTER = 1_800  # seconds, in which that DAG should have looked three times
