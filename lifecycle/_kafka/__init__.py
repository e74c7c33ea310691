"""Kafka. A record's value is one or more event lines; its key, partition and timestamp mean nothing."""
