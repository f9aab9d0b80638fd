"""From an operation and arrays of any library to launches.

operation          what a front end offers
bind, kinds        which library's arrays came
adapters/          what that library does with the operation: lend its memory, record it or defer it
staged, stored     an operation as a step of another library's program, and that step as JSON
compiling          the way round `bind` while `torch.compile` reads the caller's code
call, taking       arrays in, arrays out
prepared, runner   the checks and the launches, made once for arrays of given forms
"""
