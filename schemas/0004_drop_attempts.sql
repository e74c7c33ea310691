-- In a file of its own, so that it runs only once the copy is on record as whole.
DROP TABLE IF EXISTS _attempts SYNC SETTINGS max_table_size_to_drop = 0;

-- Rows from an older fold would lose to the stored ones, and their new events go unseen.
ALTER TABLE _attempts_by_day ADD CONSTRAINT IF NOT EXISTS upgrade_lifecycle_for_fold_2 CHECK bitShiftRight(version, 32) >= 2;
