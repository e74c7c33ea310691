"""Why a job waited, or all the jobs of a pool."""

from .answers import JobWait, PoolWait, Wait
from .causes import CAUSES
from .cures import cures
from .explain import explain_job, explain_pool
from .holders import COLUMNS as HOLDER_COLUMNS

__all__ = ["CAUSES", "HOLDER_COLUMNS", "JobWait", "PoolWait", "Wait", "cures", "explain_job", "explain_pool"]
