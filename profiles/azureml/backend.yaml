backend: azureml
