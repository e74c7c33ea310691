"""What a release has promised: its public names, and the data that it stored."""
