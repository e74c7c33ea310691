"""Each speed target beside its baseline, in one run. All data here is synthetic."""
