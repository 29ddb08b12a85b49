"""The built-in table of operators, attributes and defaults. Run this file to write it anew."""

import json
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

ROOT = Path(__file__).resolve().parents[2]
TABLE = ROOT / "core/src/graph/operators.txt"
OPERATORS_IN_A_LINE = 6
# Every operator of these domains is listed.
PREFIXES = {"": "", "ai.onnx.ml": "ai.onnx.ml:"}
# The operators beyond ONNX's standard ones whose defaults inference or bridging reads.
OTHERS = {
    "SimplifiedLayerNormalization",
    "ai.onnx.ml:LinearRegressor",
    "com.microsoft:GatherBlockQuantized",
    "com.microsoft:QuickGelu",
    "com.microsoft:SkipLayerNormalization",
    "com.microsoft:SkipSimplifiedLayerNormalization",
}
# An older opset behaves as a new attribute's default says, except for these.
CHANGED_BEHAVIOUR = {"coordinate_transformation_mode", "nearest_mode"}


def default_of(attribute):
    """`=` and the default, or nothing. The text form spells such values as JSON does."""
    proto = onnx.AttributeProto.FromString(attribute._default_value)
    if not proto.type:
        return ""
    value = onnx.helper.get_attribute_value(proto)
    if isinstance(value, float):
        shortest = float(str(np.float32(value)))
        assert np.float32(shortest) == value
        value = shortest
    return "=" + json.dumps(value, default=bytes.decode, separators=(",", ":"))


def words(history):
    """A word for each attribute, and one more for each version that changes it."""
    for name in sorted({name for attributes in history.values() for name in attributes}):
        last = None
        for since, attributes in sorted(history.items()):
            if name in attributes:
                kind = ":text" if attributes[name].type.name.startswith("STRING") else ""
                now = kind, default_of(attributes[name])
            else:
                now = last and (last[0], "")
            if now != last:
                kind, default = now
                version = f"@{since}" if last or name in CHANGED_BEHAVIOUR else ""
                yield name + kind + version + default
            last = now


def entries():
    """Each operator, with its words."""
    standard = onnx.defs.get_all_schemas_with_history()
    standard_names = {schema.name for schema in standard if schema.domain == ""}
    histories = defaultdict(dict)
    for schema in [*get_all_operator_schema(), *standard]:
        op = PREFIXES.get(schema.domain, f"{schema.domain}:") + schema.name
        is_copy = op in standard_names and not isinstance(schema, onnx.defs.OpSchema)
        if (schema.domain in PREFIXES or op in OTHERS) and not is_copy:
            histories[op][schema.since_version] = schema.attributes
    assert histories.keys() >= OTHERS
    for op, history in sorted(histories.items()):
        if op in standard_names:
            yield op, tuple(words(history))
        else:
            defaults = [word for word in words(history) if "=" in word] if op in OTHERS else []
            yield op, (*defaults, "...")


def lines():
    twins = defaultdict(list)
    for op, described in entries():
        twins[described].append(op)
    for described, ops in twins.items():
        for start in range(0, len(ops), OPERATORS_IN_A_LINE):
            yield " ".join([",".join(ops[start : start + OPERATORS_IN_A_LINE]), *described])


def test_the_table_is_current():
    assert TABLE.read_text().splitlines() == list(lines())


if __name__ == "__main__":
    TABLE.write_text("".join(f"{line}\n" for line in lines()))
