"""From a graph to a route: one fused kernel, or several with routines between them."""
