CREATE OR REPLACE VIEW attempts AS
SELECT * EXCEPT (stage_names, stage_steps, stage_starts, stage_ends) FROM _attempts_with_stages;
