"""Land, then load: files, prefixes in S3 and Python functions, each exactly once."""
