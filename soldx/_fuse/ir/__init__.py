"""The typed graph of one problem, and how its nodes are made."""
