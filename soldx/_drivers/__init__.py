"""Plans of several launches, for matrices that are too large for one block."""
