"""What the workspace lacks is found before any job."""

import pytest


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("login", "you are not logged in to Azure; run `az login`"),
        ("config", "no AzureML workspace is named"),
        ({"workspace": "gone"}, "there is no AzureML workspace 'gone'"),
        ({"compute": "clutser"}, "has no compute 'clutser'; did you mean 'cluster'?"),
        ({"environment": "azureml:trian@latest"}, "did you mean 'train'?"),
        ({"environment": "azureml:train:7"}, "has no environment 'azureml:train:7'"),
        ({"compute": "other"}, "cpus is 8, and Standard_DS3_v2 has 4"),
        ({"priority": "spot"}, "has dedicated nodes"),
        ({"environment": {"image": "i", "conda_file": "pip.txt"}}, "pip.txt is no conda file"),
    ],
)
@pytest.mark.slow_for("change4", "change5", "change6", "change7")
def test_what_is_missing_gets_one_message_before_any_job(on_azureml, change, message):
    project = on_azureml
    if change == "login":
        project.azure.log_out()
    elif change == "config":
        (project.home / "config.json").unlink()
    project.write("pip.txt", "torch\nnumpy\n")
    block = change if isinstance(change, dict) else None
    project.manifest(parameters={"x": 1}, nodes={"n": project.node(block)})
    output = project.run(code=2)
    (line,) = (
        line
        for line in output.splitlines()
        if not line.startswith(("Using", "Building", "Assuming"))
    )
    assert message in line
    assert not project.azure.count("PUT", "")
