"""Lines as they travel through the log and Kafka: events, and the rejects that stand in for bad input."""
