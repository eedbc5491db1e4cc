"""What each try of each task did, kept in the bucket. `keys` has the layout."""
