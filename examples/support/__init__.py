"""A support desk whose agent refunds an order, after a subagent has looked it up."""
