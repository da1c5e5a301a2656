"""Is this the policy, or the market, that made that result? Studies, searches, replays and sellers ask here.

Our own classes count by their values and revisions, the user's JAX code by its trace, and plain Python by
all that it can reach. What none of these shows must give its stored regrets again.
"""
