"""Keeps a pandas range index right when rows are split or joined.

pandas stores such an index as three numbers in the schema, and not as a column.
"""

import json
from collections.abc import Sequence
from typing import Any


def with_index(schema: Any, spans: Sequence[tuple[Any, int, int]]) -> Any:
    """Return the schema with the index of these spans: a file's schema, a start and a stop each.

    An index that merely counts from 0 is left alone, so that each shard counts from 0 too.
    """
    indexes = [_range_in(other) for other, _, _ in spans]
    if not all(indexes):
        return schema
    first = indexes[0]
    if (first["name"], first["start"], first["step"]) == (None, 0, 1):
        return schema
    parts = [
        range(index["start"], index["stop"], index["step"])[start:stop]
        for index, (_, start, stop) in zip(indexes, spans, strict=True)
    ]
    joined = parts[0]
    for part in parts[1:]:
        end = joined.start + len(joined) * joined.step
        if part != range(end, end + len(part) * joined.step, joined.step):
            return schema
        joined = range(joined.start, part.stop, joined.step)
    index = first | {"start": joined.start, "stop": joined.stop, "step": joined.step}
    described = json.dumps(schema.pandas_metadata | {"index_columns": [index]})
    return schema.with_metadata(schema.metadata | {b"pandas": described})


def _range_in(schema: Any) -> dict[str, Any]:
    """Return the schema's description of a range index, or nothing if it has another kind."""
    match (schema.pandas_metadata or {}).get("index_columns"):
        case [{"kind": "range"} as index]:
            return dict(index)
    return {}
