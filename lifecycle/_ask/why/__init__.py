"""Why a job waited, or all the jobs of a pool."""

from .causes import CAUSES
from .explain import JobWait, PoolWait, Wait, explain_job, explain_pool

__all__ = ["CAUSES", "JobWait", "PoolWait", "Wait", "explain_job", "explain_pool"]
