"""The event's JSON Schema and the numbered ClickHouse migrations."""
