"""Seeded faults against the real servers and real processes, while events flow. See docs/faults.md."""
