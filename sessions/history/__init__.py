"""What the log folds into: the model's messages, a turn's state, prompts and costs."""
