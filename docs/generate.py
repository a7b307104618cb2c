"""Generates docs/settings.md and the config's JSON schema from the settings classes.

With `--check` it writes nothing, and exits with an error if either file is out of date.
"""

import json
import sys
from pathlib import Path

from pydantic import BaseModel

from fyke.core.settings import Settings

# Parsing attribute docstrings costs about 0.1 s, so jobs leave it off. It must be enabled before
# the settings classes are defined.
Settings.model_config["use_attribute_docstrings"] = True

from fyke.classifiers.settings import MethodSettings  # noqa: E402
from fyke.pipeline.config import MarkerConfig, config_model  # noqa: E402

ROOT = Path(__file__).resolve().parents[1]
INTRODUCTION = """\
# Settings

Write settings in a YAML file and give it with `--config`. Options on the command line override it.
[`config/config.yaml`](../config/config.yaml) is a starting point. Relative paths start from the
directory of that file. Fyke refuses an unknown key, and suggests the closest valid one.

A heading such as `reading` names a group, whose keys are indented under `reading:` in the file.
The group of a method also accepts the [settings of every method](#settings-of-every-method).
The [glossary](reference/glossary.md) explains the terms. `make docs` generates this page.
"""


MARKER_SECTION = """
## Settings of a marker

An entry of `markers` accepts {keys}, and the group of each method.
They are merged key by key over the run's settings, including those from the command line, which in
turn lie over the preset. The other settings apply to all markers.

```yaml
reading: {{primer_errors: 1}}
markers:
  teleo:
    reference: teleo.fasta
    reading: {{max_length: 100}}
  COI:
    reference: coi.fasta
    methods: [ecotag]
    reading: {{min_length: 300, max_length: 320}}
    ecotag: {{species_identity: 0.97}}
```

Markers with equal `reading` settings share one pass over a library that holds them both. A marker
with other settings has a pass of its own, which changes neither the results nor the read tracking
of the others. In `provenance.json`, each entry of `markers` lists all the settings that it took.
"""


def format_table(settings: BaseModel, keys: list[str]) -> list[str]:
    """Return the lines of a Markdown table with the default and the description of each key."""
    defaults, fields = settings.model_dump(mode="json"), type(settings).model_fields
    lines = ["| Key | Default | Meaning |", "|---|---|---|"]
    for key in keys:
        is_unset = defaults[key] in (None, [], {})
        default = "" if is_unset else f"`{json.dumps(defaults[key])}`".replace('"', "")
        lines.append(f"| `{key}` | {default} | {' '.join(fields[key].description.split())} |")
    return lines


def format_section(settings: BaseModel, title: str, is_group: bool = False) -> list[str]:
    """Return the lines of one section. A method omits the keys that have the shared default."""
    shared_defaults = {}
    if is_group and isinstance(settings, MethodSettings):
        shared_defaults = MethodSettings().model_dump()
    keys = [
        key
        for key, value in settings
        if not isinstance(value, BaseModel) and (key, value) not in shared_defaults.items()
    ]
    lines = ["", f"## {title}", ""]
    if is_group and type(settings).__doc__:
        lines += [" ".join(type(settings).__doc__.split()), ""]
    lines += format_table(settings, keys)
    if is_group:
        # A group inside a method's group overrides the top-level group of the same name.
        lines += [
            f"| `{key}` |  | The keys of [`{key}`](#{key}), for this method only. |"
            for key, value in settings
            if isinstance(value, BaseModel)
        ]
    return lines


def generate_files() -> dict[Path, str]:
    """Return the content of each generated file."""
    config = config_model()()
    lines = format_section(config, "Inputs and methods")
    for key, group in config:
        if isinstance(group, BaseModel):
            lines += format_section(group, f"`{key}`", is_group=True)
    lines += format_section(MethodSettings(), "Settings of every method")
    marker_keys = ", ".join(f"`{key}`" for key in MarkerConfig.model_fields)
    lines += MARKER_SECTION.format(keys=marker_keys).splitlines()
    schema = json.dumps(config_model().model_json_schema(), indent=1)
    return {
        ROOT / "docs/settings.md": INTRODUCTION + "\n".join(lines) + "\n",
        ROOT / "workflow/schemas/config.schema.json": schema + "\n",
    }


if __name__ == "__main__":
    for path, content in generate_files().items():
        if "--check" not in sys.argv:
            path.write_text(content, encoding="utf-8")
        elif path.read_text(encoding="utf-8") != content:
            sys.exit(f"{path} is out of date. Run `make docs`.")
