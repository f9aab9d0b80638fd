"""What a fused function may do: stand-ins for NumPy's arrays that record a graph."""
