"""The way of events into the store, and of spans out of it."""
