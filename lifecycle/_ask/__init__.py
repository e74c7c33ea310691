"""Questions put to the store. Answers are data: this layer knows nothing of flags, terminals or HTML."""
