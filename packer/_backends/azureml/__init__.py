"""AzureML workspaces."""
