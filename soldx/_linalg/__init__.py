"""The inside of `soldx.linalg`. Each function has three parts.

The public function reads its options, and hands its arrays to `running.run`.

Its *describer* checks shapes and dtypes, and returns an `Operation`. It runs once for each kind of
call.

Its *core* is the mathematics: array code over descriptor calls that is valid both on whole batches
of NumPy or CuPy arrays and on the tracers of one problem. So a core indexes with `...`, counts axes
from the end, assigns to no item and never branches on data. It uses only NumPy functions and
keywords that CuPy has. Traced, it is one kernel; called as it is, it is a short sequence of
launches, for values that do not fit on chip.

An empty batch gives results of the right shapes and dtypes, and compiles nothing.
"""
