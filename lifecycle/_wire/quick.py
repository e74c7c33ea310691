from .lines import fact_of as quick_fact

__all__ = ["quick_fact"]
