"""A team's project folder: making it, upgrading it, and the files written into it."""
