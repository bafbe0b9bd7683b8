"""An AzureML v2 sweep job."""

import os
import re
import shlex
from typing import Any

from packer._backends.azureml.vm_sizes import VM_SIZES
from packer._importing.draft import (
    DEFAULT_COUNT,
    ManifestDraft,
    escape_braces,
    parameter_name,
    plain_value,
    read_log_bound,
    read_number,
)
from packer._manifest.text import refuse
from packer._manifest.tree import YamlNode

_KNOWN = (
    *("$schema", "type", "name", "display_name", "experiment_name", "description", "tags", "trial"),
    *("inputs", "outputs", "search_space", "sampling_algorithm", "objective", "limits"),
    *("early_termination", "compute", "resources", "identity", "queue_settings"),
)
_REFERENCE = re.compile(r"\$\{\{\s*([\w-]+)\.([^{}\s]+)\s*\}\}")


def convert(root: YamlNode, draft: ManifestDraft) -> None:
    trial = root.get("trial")
    if not trial.get("command").text:
        cause = "trial has no command here" + (f" (it names {trial.text})" if trial.text else "")
        raise refuse(
            trial.where, cause, "copy the component's command, code and environment into it"
        )
    for key in ("name", "display_name"):
        draft.set_name(root.get(key).text)
    if description := root.get("description").text:
        draft.comment("name", description)
    draft.warn_other_keys(root, _KNOWN)
    draft.warn_other_keys(
        trial, ("command", "code", "environment", "environment_variables", "resources"), "trial."
    )
    code = trial.get("code")
    if ":" in code.text:
        draft.warn_not_carried(
            "code", code, f"the code is not local ({code.text})", "put it beside the manifest"
        )
    elif code.text and not os.path.isdir(folder := draft.rebase_path(code.text)):
        fix = f"add `code: {code.text}` once it is there"
        draft.warn_not_carried("code", code, f"the code folder {folder} does not exist", fix)
    elif code.text:
        draft.keys["code"] = folder
    draft.keys["env"] = {k: v.text for k, v in trial.get("environment_variables").entries.items()}
    space = root.get("search_space").entries
    draft.keys["parameters"] = {
        parameter_name(name): _axis(name, node) for name, node in space.items()
    }
    draft.keys["command"] = _command(root, draft)
    _sampling(root, draft)
    _early_stopping(root.get("early_termination"), draft)
    _nodes(root, draft)


def _axis(name: str, node: YamlNode) -> Any:
    kind = node.get("type").text.lower().replace("_", "")
    if kind == "choice":
        for option in node.get("values").items:
            for key, inner in option.entries.items():
                if "type" in inner.entries:
                    cause = f"a choice of '{name}' holds a distribution of its own, '{key}'"
                    fix = "make `parameters` a list, with a mapping of plain names for each choice"
                    raise refuse(inner.where, cause, fix)
        return plain_value(node.get("values"))
    if kind == "randint":
        return {"randint": [0, int(read_number(node, "upper")) - 1]}
    base = kind.removeprefix("q")
    step = {"q": read_number(node, "q", 1)} if base != kind else {}
    if base in ("normal", "lognormal"):
        return {base: [read_number(node, "mu"), read_number(node, "sigma")], **step}
    if base in ("uniform", "loguniform"):
        read = read_log_bound if base == "loguniform" else read_number
        return {base: [read(node, "min_value"), read(node, "max_value")], **step}
    cause = f"'{name}' has the unknown type '{node.get('type').text}'"
    raise refuse(node.where, cause, "use one of AzureML's distributions, such as choice")


def _command(root: YamlNode, draft: ManifestDraft) -> str:
    node = root.find(["trial", "command"])
    inputs, outputs = root.get("inputs").entries, root.get("outputs").entries
    folders: dict[str, None] = {}

    def optional(match: re.Match[str]) -> str:
        used = _REFERENCE.findall(match[1])
        return match[1] if all(side != "inputs" or name in inputs for side, name in used) else ""

    def placeholder(side: str, name: str) -> str:
        if side == "search_space" and name in root.get("search_space").entries:
            return f"{{{parameter_name(name)}}}"
        if side == "inputs" and name in inputs:
            return _input(name, inputs[name], draft)
        if side == "outputs":
            folders[folder := f"{{output_dir}}/{shlex.quote(name)}"] = None
            is_file = name in outputs and outputs[name].get("type").text == "uri_file"
            if is_file:
                del folders[folder]
            return folder
        raise refuse(
            node.where, f"the command names {side}.{name}, which is not defined", "define it"
        )

    line = re.sub(r"\$\[\[(.*?)\]\]", optional, node.text, flags=re.DOTALL).strip()
    # A line is a command of its own, unless it plainly goes on from the one before.
    indented = "" if re.search(r"(?m)(\bthen|\bdo|\{)[ \t]*$", line) else r"|[ \t]+[^\s#]"
    line = re.sub(r"[ \t]*(\\\n|\n(?=[ \t]*(-|\$\{\{)" + indented + r"))\s*", " ", line)
    line = re.sub(r"(?<![${])\{(search_space\.[\w.-]+)\}", r"${{\1}}", line)  # An older form.
    parts = _REFERENCE.split(line)
    pieces = [escape_braces(parts[0])]
    for side, name, text in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        pieces += [placeholder(side, name), escape_braces(text)]
    for name, given in inputs.items():
        if ("inputs", name) not in _REFERENCE.findall(line):
            draft.warn_not_carried(
                "inputs", given, f"the command does not use the input '{name}'", "it is left out"
            )
    for name, output in outputs.items():
        if output.get("path").text:
            draft.warn_not_carried(
                "command",
                output,
                f"the output '{name}' has a path",
                "it goes to each trial's folder",
            )
    return (f"mkdir -p {' '.join(folders)} && " if folders else "") + "".join(pieces)


def _input(name: str, node: YamlNode, draft: ManifestDraft) -> str:
    if "path" not in node.entries:
        value = next((node.entries[k] for k in ("default", "value") if k in node.entries), node)
        if isinstance(value.data, str) and re.search(r"(^|\s)-\S*\s|\s-", value.data.strip()):
            return escape_braces(
                value.data
            )  # Several arguments: AzureML pastes them into the line.
        key = parameter_name(name)
        while key in draft.keys["parameters"] and draft.keys["parameters"][key] != plain_value(
            value
        ):
            key = f"input_{key}"
        draft.keys["parameters"][key] = plain_value(value)
        return f"{{{key}}}"
    path = node.get("path").text.removeprefix("file:")
    entry = {"path": path if ":" in path else draft.rebase_path(path)}
    if node.get("mode").text == "download":
        entry["mode"] = "download"
    elif node.get("mode").text not in ("", "ro_mount"):
        draft.warn_not_carried(
            "inputs", node, f"'{name}' has the mode {node.get('mode').text}", "it is mounted"
        )
    if (kind := node.get("type").text) in ("uri_file", "uri_folder", "mltable"):
        entry["type"] = kind
    draft.keys.setdefault("inputs", {})[name] = entry
    return f"{{inputs.{name}}}"


def _sampling(root: YamlNode, draft: ManifestDraft) -> None:
    algorithm, limits = root.get("sampling_algorithm"), root.get("limits")
    name = (algorithm.text or algorithm.get("type").text or "random").lower()
    method = {"bayesian": "tpe"}.get(name, name)
    if method == "random" and algorithm.get("rule").text.lower() == "sobol":
        method = "sobol"
    sampling: dict[str, Any] = {"method": method}
    if "max_total_trials" in limits.entries or method != "grid":
        sampling["count"] = read_number(limits, "max_total_trials", DEFAULT_COUNT)
    if "max_total_trials" not in limits.entries and method != "grid":
        draft.comment("sampling", "A guess: the source sets no number of trials.")
    if "seed" in algorithm.entries:
        sampling["seed"] = read_number(algorithm, "seed")
        draft.comment(
            "sampling", "The seed repeats a sweep here, but draws other values than AzureML."
        )
    if method == "tpe":
        draft.comment("sampling", "TPE stands in for AzureML's Bayesian sampling.")
    draft.warn_other_keys(algorithm, ("type", "rule", "seed"), "sampling_algorithm.")
    draft.keys["sampling"] = sampling
    if objective := root.get("objective").entries:
        goal = root.find(["objective", "goal"]).text.lower()
        metric = objective.get("primary_metric", root.get("objective")).text
        draft.keys["objective"] = {"metric": metric, "goal": goal}
    if "trial_timeout" in limits.entries:
        draft.keys["resources"]["timeout"] = f"{read_number(limits, 'trial_timeout')}s"
    if "timeout" in limits.entries:
        cause = f"the whole sweep was cancelled after {limits.get('timeout').text} s"
        fix = "once resources.time is right, plan.deadline makes the plan end by then"
        draft.warn_not_carried("resources", limits.get("timeout"), cause, fix)
    draft.warn_other_keys(
        limits,
        (
            "max_total_trials",
            "max_concurrent_trials",
            "timeout",
            "trial_timeout",
            "job_limits_type",
        ),
        "limits.",
    )


def _early_stopping(node: YamlNode, draft: ManifestDraft) -> None:
    if not node.entries:
        return
    kind = (node.get("type").text or node.get("policy_type").text).lower()
    policy = next((p for p in ("bandit", "median", "truncation") if kind.startswith(p)), None)
    if not policy:
        draft.warn_not_carried(
            "early_stopping", node, f"the policy '{kind}' is unknown", "it is left out"
        )
        return
    names = {"evaluation_interval": "interval", "delay_evaluation": "delay"}
    if policy == "bandit":
        slack = "slack_amount" if read_number(node, "slack_amount", 0) else "slack_factor"
        names[slack] = slack
    elif policy == "truncation":
        names["truncation_percentage"] = "percent"
    given = {ours: read_number(node, theirs, 0) for theirs, ours in names.items()}
    kept = {key: value for key, value in given.items() if value or key.startswith("slack")}
    draft.keys["early_stopping"] = {"policy": policy, **kept}
    known = (*names, "type", "policy_type", "slack_amount", "slack_factor")
    draft.warn_other_keys(node, known, "early_termination.")


def _nodes(root: YamlNode, draft: ManifestDraft) -> None:
    block: dict[str, Any] = {}
    sizes = (
        root.get("resources") if "resources" in root.entries else root.find(["trial", "resources"])
    )
    draft.warn_other_keys(sizes, ("instance_type", "shm_size", "docker_args"), "resources.")
    block |= {
        key: sizes.get(key).text for key in ("shm_size", "docker_args") if sizes.get(key).text
    }
    size = sizes.get("instance_type").text
    node: dict[str, Any] = {}
    if size.lower() not in {known.name.lower() for known in VM_SIZES.values()}:
        node = {"cpus": 4, "memory": "14GB"}
        draft.comment(
            "nodes",
            "A guess: state the compute's gpus, gpu_memory, cpus and memory, or its `size`.",
        )
    if (compute := root.get("compute").text.removeprefix("azureml:")) not in ("", "serverless"):
        block["compute"] = compute
    if size or "compute" not in block:
        block["size"] = size or "Standard_DS3_v2"
    if environment := _environment(root.find(["trial", "environment"]), draft):
        block["environment"] = environment
    if root.get("experiment_name").text:
        block["experiment"] = root.get("experiment_name").text
    if tags := root.get("tags").entries:
        block["tags"] = {key: tag.text for key, tag in tags.items()}
    _identity_and_tier(root, block, draft)
    limit = root.find(["limits", "max_concurrent_trials"])
    if limit.data:
        node["max_count"] = read_number(root.get("limits"), "max_concurrent_trials")
        draft.comment(
            "nodes", "max_count is max_concurrent_trials: as many nodes, each with several trials."
        )
    draft.keys["nodes"] = {"azure": node | {"startup": "5m", "azureml": block}}


def _environment(node: YamlNode, draft: ManifestDraft) -> str | dict[str, str] | None:
    if node.text and not node.text.startswith("file:"):
        return node.text
    if "image" not in node.entries:
        if node.data:
            cause = (
                f"the environment is in {node.text}"
                if node.text
                else "the environment names no image"
            )
            draft.warn_not_carried(
                "nodes", node, cause, "register it and name it, or give its `image`"
            )
        return None
    draft.warn_other_keys(node, ("image", "conda_file"), "trial.environment.")
    conda = node.get("conda_file")
    if conda.entries:
        fix = "save it to a file, and name that as the environment's `conda_file`"
        draft.warn_not_carried("nodes", conda, "the conda specification is written inline", fix)
    found = {"image": node.get("image").text}
    return found | (
        {"conda_file": draft.rebase_path(conda.text.removeprefix("file:"))} if conda.text else {}
    )


def _identity_and_tier(root: YamlNode, block: dict[str, Any], draft: ManifestDraft) -> None:
    identity, queue = root.get("identity"), root.get("queue_settings")
    kind = identity.get("type").text.lower()
    if kind.startswith("managed"):
        client = identity.get("client_id").text
        block["identity"] = {"client_id": client} if client else "managed"
    elif kind.startswith("user"):
        block["identity"] = "user"
    draft.warn_other_keys(identity, ("type", "client_id"), "identity.")
    if queue.get("job_tier").text.lower() == "spot":
        block["priority"] = "spot"
    draft.warn_other_keys(queue, ("job_tier",), "queue_settings.")
