"""What every layer uses: errors, text, settings, retries, and the vocabulary of states and stages."""
