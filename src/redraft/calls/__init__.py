"""The records of model, tool and task calls, and the rules by which they stand for new ones. No LangChain."""
