"""Fields that the runtime works out for each step, and never stores."""

from redraft.managed.is_last_step import IsLastStep, RemainingSteps

__all__ = ["IsLastStep", "RemainingSteps"]
