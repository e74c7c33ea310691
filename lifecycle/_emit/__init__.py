"""What runs inside a scheduler: the tracer, its handles, and the way from them to the log."""
