"""The data that the engine works on. Nothing here runs a node or knows of a run."""
