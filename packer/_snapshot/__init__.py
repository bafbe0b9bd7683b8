"""The code that trials run, and which results came from other code."""
