"""Long-term memory that all threads share. `docs/store.md` is the manual."""
