CREATE OR REPLACE VIEW attempts AS
SELECT * EXCEPT ('^(stage_|sum_|open_since_us|earlier|waits_in|start_day)') FROM _attempts_with_stages;
