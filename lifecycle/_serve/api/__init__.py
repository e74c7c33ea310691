"""The routes that programs use: reading, sending events, and metrics."""
