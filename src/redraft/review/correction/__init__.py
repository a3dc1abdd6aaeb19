"""Correcting a past step: the fork, the preview, and the recompute that reuses what still holds."""
