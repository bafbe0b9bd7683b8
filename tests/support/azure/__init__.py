"""A loopback stand-in for AzureML. The SDK, the blob protocol and MLflow are the real ones."""
