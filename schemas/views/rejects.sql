CREATE OR REPLACE VIEW rejects AS
SELECT system, origin, cause, bytes, received_at FROM _rejects FINAL;
