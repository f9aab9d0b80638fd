"""The inside of `soldx.linalg`. Each function has four parts, side by side.

The public function hands its arguments to `calls.run`, and names the results.

Its *describer* checks options, shapes and dtypes, and returns a `Recipe`. It runs once for each
kind of call.

Its *core* is the mathematics: array code over descriptor calls, which is traced as a fused function
is. Within a fused function its operands may have leading axes, so a core indexes with `...` and
counts axes from the end.

Its *pullback* is its derivative: array code over the public functions, so that it can be
differentiated in turn. `rules` has the conventions.
"""
