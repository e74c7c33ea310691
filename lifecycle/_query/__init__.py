"""Behind `lifecycle.query`: the process that asks the store, and its answers as Python values."""
