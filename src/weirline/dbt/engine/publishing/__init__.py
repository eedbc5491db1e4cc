"""`test_first`: prepare candidates, publish those that pass, and keep versions to restore.

plan/candidates.py says what a candidate is, and which are held back.
"""
