"""Batches whose problems differ in size.

A problem is padded to a larger one that has the same answer in its leading part.

    padding    what a function says of that, and the recipes that follow from it
    functions  what each function says
    spectra    cores and pullbacks for which zeros or the identity are not enough
    padded     a call with `sizes=`: a launch for each bin of sizes
    listed     a call on lists, as padded calls
"""
