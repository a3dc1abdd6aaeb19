"""The two drivers that serve the engine's effects: one blocks, and one runs on an event loop."""
