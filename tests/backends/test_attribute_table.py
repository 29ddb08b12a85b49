"""The built-in table of attributes and their defaults. Run this file to write it anew."""

import json
from collections import defaultdict
from pathlib import Path

import onnx

ROOT = Path(__file__).resolve().parents[2]
TABLE = ROOT / "backends/src/capability/attributes.txt"
# An older opset behaves as a new attribute's default says, except for these.
CHANGED_BEHAVIOUR = {"coordinate_transformation_mode", "nearest_mode"}


def describe(attribute):
    default = (
        onnx.helper.get_attribute_value(attribute.default_value) if attribute.default_value.type else None
    )
    kind = "text" if attribute.type.name.startswith("STRING") else "other"
    return kind, "" if default is None else json.dumps(default, default=bytes.decode)


def rows():
    histories = defaultdict(dict)
    for schema in onnx.defs.get_all_schemas_with_history():
        if schema.domain == "":
            histories[schema.name][schema.since_version] = schema.attributes
    for op, history in sorted(histories.items()):
        for name in sorted({name for attributes in history.values() for name in attributes}):
            last = None
            for since, attributes in sorted(history.items()):
                now = describe(attributes[name]) if name in attributes else last and (last[0], "")
                if now != last:
                    first = since if last or name in CHANGED_BEHAVIOUR else 1
                    yield f"{op} {name} {now[0]} {first} {now[1]}".strip()
                last = now


def test_the_table_is_current():
    assert TABLE.read_text().splitlines() == list(rows())


if __name__ == "__main__":
    TABLE.write_text("".join(f"{row}\n" for row in rows()))
