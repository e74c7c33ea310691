-- Every statement may run twice, and none rewrites stored rows.

-- The batch that an event came in, or 0. A writer numbers its batches upwards from a random start, so the index lets it
-- skip all that it wrote itself when it looks for other writers' events.
ALTER TABLE _events
    ADD COLUMN IF NOT EXISTS batch UInt64 CODEC(ZSTD(1)),
    ADD INDEX IF NOT EXISTS by_batch batch TYPE minmax GRANULARITY 64;
