"""Why a job waited, or all the jobs of a pool."""

from .causes import CAUSES
from .explain import JobWait, PoolWait, Wait, explain_job, explain_pool
from .words import as_json, as_text, cause_table, facts, sections, sentence

__all__ = [
    "CAUSES",
    "JobWait",
    "PoolWait",
    "Wait",
    "as_json",
    "as_text",
    "cause_table",
    "explain_job",
    "explain_pool",
    "facts",
    "sections",
    "sentence",
]
