"""A chat service as translator: the client, the prompt, the answers' cache and their vetting."""
