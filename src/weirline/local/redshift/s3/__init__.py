"""COPY and UNLOAD: between files in S3 and the rows that PostgreSQL copies."""
