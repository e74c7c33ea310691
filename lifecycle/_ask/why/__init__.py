"""Why a job waited, or all the jobs of a pool."""

from .answers import JobWait, PoolWait, Wait
from .causes import CAUSES
from .explain import explain_job, explain_pool
from .holders import COLUMNS as HOLDER_COLUMNS

__all__ = ["CAUSES", "HOLDER_COLUMNS", "JobWait", "PoolWait", "Wait", "explain_job", "explain_pool"]
