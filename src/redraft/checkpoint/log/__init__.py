"""The step log: one format and one set of rules for every database. `docs/format.md` describes it."""
