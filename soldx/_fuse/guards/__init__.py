"""Whether a trace still holds, given the values that its function captures."""
