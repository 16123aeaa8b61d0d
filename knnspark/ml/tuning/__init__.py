"""The parts of `tune`.

    table --> folds --> a fit for each fold --> one search at the largest k --> tallies --> scores

The list of neighbours for k is a prefix of the list for k + 1, so that one search holds the votes
of every k and of both weightings. Workers reduce those to tallies, and only tallies are collected.
"""
