"""Other clients' wire formats, each translated to the one send action and from the one log."""
