"""How large and how long each trial is, from its manifest and from finished trials."""
