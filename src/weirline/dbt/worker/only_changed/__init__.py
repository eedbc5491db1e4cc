"""Build a node only if its result could differ. Any doubt builds it.

A build is a function of a recipe and of the tables that it reads. `memo` keeps, for each node,
what those were and what came of them. `decisions` compares that with what is there now.
"""
