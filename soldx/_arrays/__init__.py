"""Arrays as memory: their forms, layouts, overlaps and copies. It knows NumPy and CuPy alone."""
