"""Labels and people read from file names, by a pattern such as '{person}_{label}'."""

import posixpath
import re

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
        has_stray_brace = re.search("[{}]", "".join(literals))
        if has_stray_brace or not set(MEANINGFUL) & set(self._names):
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

    def read(self, paths: list[str]) -> list[dict[str, str] | None]:
        """The person and label in each path's last parts, or None where it does not fit."""
        matches = [self._match(path) for path in paths]
        for index, name in enumerate(self._names):
            if not name or not self._is_free[index]:
                continue
            examples = {}  # by the number of separators that the field swallowed
            for match in filter(None, matches):
                examples[sum(map(match[index + 1].count, self._separators))] = match
            # A surplus that every name has, in a field that is ignored, shifts nothing.
            if len(examples) > 1 or (name in MEANINGFUL and any(examples)):
                match = examples[max(examples)]
                raise InputError(
                    f"The pattern '{self.text}' can divide '{match[0]}' in several ways (its "
                    f"{name} would be '{match[index + 1]}'). Add a field for each part, write {{}} "
                    "where anything may stand, or list the images in a labels.csv."
                )
        return [self._fields(match) if match else None for match in matches]

    def _match(self, path: str) -> re.Match[str] | None:
        tail = "/".join(path.split("/")[-1 - self.text.count("/") :])
        stem, suffix = posixpath.splitext(tail)
        if suffix.lower() not in EXTENSIONS:
            return self._expression.fullmatch(tail)
        match = self._expression.fullmatch(stem)
        # An extension is never taken for a label.
        return match if match or self._ends_with_meaning else self._expression.fullmatch(tail)

    def _fields(self, match: re.Match[str]) -> dict[str, str] | None:
        found: dict[str, str] = {}
        for name, value in zip(self._names, match.groups(), strict=True):
            if name in MEANINGFUL and found.setdefault(name, value) != value:
                return None
        return found
