"""Labels and people read from file names, by a pattern such as '{person}_{label}'."""

import re
from pathlib import PurePosixPath

from basinlab.errors import InputError

from .decoding import EXTENSIONS

FIELD = re.compile(r"\{(\w*)(?::([1-9]\d?))?\}")
MEANINGFUL = ("person", "label")
MAX_FIELDS = 12


class NamePattern:
    """`{field}` stands for any text, and `{field:2}` for two characters. The rest is literal."""

    def __init__(self, text: str) -> None:
        self.text = text
        pieces = FIELD.split(text)
        literals, names, widths = pieces[::3], pieces[1::3], pieces[2::3]
        self._names = [name.lower() for name in names]
        self._separators = {literal for literal in literals[1:-1] if literal}
        if any(brace in "".join(literals) for brace in "{}") or not set(MEANINGFUL) & set(
            self._names
        ):
            raise InputError(
                f"The pattern '{text}' needs {{person}} or {{label}}, and every brace closed, "
                "as in '{person}_{label}_{take}'."
            )
        if len(names) > MAX_FIELDS:
            raise InputError(f"The pattern '{text}' has over {MAX_FIELDS} fields. Merge some.")
        self._is_free = [width is None for width in widths]
        self._ends_with_meaning = not literals[-1] and self._names[-1] in MEANINGFUL
        expression = re.escape(literals[0])
        for index, (width, after) in enumerate(zip(widths, literals[1:], strict=True)):
            part = f"([^/]{{{width}}})" if width else "([^/]+?)"
            part += re.escape(after)
            # Before another free field the first fit is final, which keeps a mismatch quick.
            is_final = index + 1 < len(widths) and widths[index + 1] is None
            expression += f"(?>{part})" if is_final else part
        self._expression = re.compile(expression, re.IGNORECASE)

    def fields(self, name: str) -> dict[str, str] | None:
        """The person and label in a path's last parts, or None if it does not fit."""
        tail = "/".join(name.split("/")[-1 - self.text.count("/") :])
        suffix = PurePosixPath(tail).suffix
        if suffix.lower() not in EXTENSIONS:
            candidates = [tail]
        else:  # an extension is never taken for a label
            candidates = [tail.removesuffix(suffix)] + [tail] * (not self._ends_with_meaning)
        match = next(filter(None, map(self._expression.fullmatch, candidates)), None)
        if not match:
            return None
        found: dict[str, str] = {}
        for key, value, is_free in zip(self._names, match.groups(), self._is_free, strict=True):
            if key not in MEANINGFUL:
                continue
            if is_free and any(separator in value for separator in self._separators):
                raise InputError(
                    f"The pattern '{self.text}' can divide '{name}' in several ways (its {key} "
                    f"would be '{value}'). Add a field for each part, or write a labels.csv."
                )
            if found.setdefault(key, value) != value:
                return None
        return found
