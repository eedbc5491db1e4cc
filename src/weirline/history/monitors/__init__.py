"""Notice bad data that no test looks for, from the bucket alone."""
