"""Python's operators for afc's arrays and the model's alike, so one program runs on either."""

OPERATORS = {
    "add": "add",
    "sub": "subtract",
    "mul": "multiply",
    "truediv": "divide",
    "floordiv": "floor_divide",
    "mod": "remainder",
    "gt": "greater",
    "lt": "less",
}


class Notation:
    """Needs `xp`, the namespace that holds the functions."""

    def __getitem__(self, key):
        """Slices and None only."""
        key = key if isinstance(key, tuple) else (key,)
        result = self.xp.slice(self, [part for part in key if part is not None])
        for axis, part in enumerate(key):
            if part is None:
                result = self.xp.expand_dims(result, axis)
        return result

    @property
    def T(self):
        return self.xp.matrix_transpose(self)


for method, op in OPERATORS.items():
    setattr(Notation, f"__{method}__", lambda a, b, op=op: getattr(a.xp, op)(a, b))
    setattr(Notation, f"__r{method}__", lambda b, a, op=op: getattr(b.xp, op)(a, b))
