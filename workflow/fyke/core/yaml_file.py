"""Reads YAML without the implicit typing by which `no` is false and `0123` is 83."""

import json
import re
from pathlib import Path
from typing import Any

import yaml

from fyke.core.content import read_content
from fyke.core.errors import DataError, UsageError

SYNTAX_HINT = (
    "Write each key once as `key: value`, indent with spaces, and put 'single quotes' around text "
    "that contains a colon or a backslash."
)


class _Loader(yaml.SafeLoader):
    """Loads every scalar but nulls and decimal integers as a string, and rejects duplicate keys."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        keys = [key.value for key, _ in node.value]
        for key, _ in node.value:
            if keys.count(key.value) > 1:
                raise yaml.MarkedYAMLError(None, None, f"{key.value} is set twice", key.start_mark)
        return {str(key): value for key, value in super().construct_mapping(node, deep).items()}


for _tag, _pattern in (("null", "(|~|null)$"), ("int", "(0|-?[1-9][0-9]*)$")):
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(_pattern), None)


def read_yaml(path: Path) -> Any:
    """Read a YAML or JSON config. Raises `UsageError` if it is unreadable or malformed."""
    try:
        if path.suffix == ".json":  # a run's stored config, whose paths must not be cleaned
            return json.loads(path.read_bytes())
        return yaml.load(str(read_content(path)), _Loader)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        raise UsageError(f"{path}, line {line}: {error.problem}. {SYNTAX_HINT}") from None
    except DataError as error:
        raise UsageError(str(error)) from None
    except (OSError, ValueError, yaml.YAMLError) as error:
        raise UsageError(f"{path}: the config cannot be read: {error}") from None
