"""`lifecycle serve`: pages for people, and an HTTP API and metrics for machines."""
