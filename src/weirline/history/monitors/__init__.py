"""Notice bad data that no test looks for, from the bucket alone."""

# The supplied DAG that does the watching.
DAG = "weirline-monitors"
