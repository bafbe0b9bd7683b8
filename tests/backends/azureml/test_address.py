"""The workspace is found where users name it."""

from packer._backends.azureml.address import find_address


def test_the_manifest_wins_over_the_environment_and_that_over_config_json(project, monkeypatch):
    project.write("config.json", '{"learning_rate": 1}')
    project.write(
        "../.azureml/config.json",
        '\ufeff{"subscription_id": "s", "resource_group": "g", "workspace_name": "w"}',
    )
    monkeypatch.setenv("AZURE_SUBSCRIPTION_ID", "general")
    assert find_address({}, project.root) == ("s", "g", "w")
    monkeypatch.setenv("AZUREML_WORKSPACE_NAME", "named")
    assert find_address({"resource_group": "mine"}, project.root) == ("general", "mine", "named")
