"""Answers as text and tables, for the command line and the server."""
