"""The AWS services that several parts share: the bucket, and leases kept in it."""
