"""The names in the library's op table, so that a new op is tested, or fails for want of a model."""

import re
from pathlib import Path

SOURCE = (Path(__file__).parents[2] / "src/core/ops.h").read_text().replace("\\\n", " ")


def rows(macro):
    (body,) = re.findall(rf"#define {macro}\(X\)(.*)", SOURCE)
    return re.findall(r"\bX\((\w+)", body)


UNARY = rows("UNARY_OPS")
BINARY = rows("BINARY_OPS")
