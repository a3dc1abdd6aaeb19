"""What becomes of an accepted run: dispatch, execution and events."""
