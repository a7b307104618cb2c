"""Optional dependencies: whether an extra is installed, and the command that installs it."""

import json
import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import Literal

from fyke.core.errors import UsageError

Extra = Literal["networks", "evaluate"]
EXTRA_MODULES: dict[Extra, str] = {"networks": "torch", "evaluate": "xgboost"}


def is_extra_installed(extra: Extra) -> bool:
    """Return whether the library of `extra` can be imported, without importing it."""
    return find_spec(EXTRA_MODULES[extra]) is not None


def require_extra(extra: Extra, subject: str) -> None:
    """Raise a `UsageError` with the install command unless `extra` is installed.

    Parameters
    ----------
    extra
        The name of the extra.
    subject
        The subject of the message, such as "The method cnn".
    """
    if not is_extra_installed(extra):
        raise UsageError(
            f"{subject} needs the extra '{extra}' ({EXTRA_MODULES[extra]}), which is not "
            f"installed. Install it with: {get_install_command(extra)}"
        )


def get_install_command(extra: Extra) -> str:
    """Return the shell command that adds `extra` to this installation.

    Fyke is not on PyPI, so the command names the checkout, wheel or repository that the installer
    recorded in `direct_url.json` (PEP 610). Where no source is recorded, or it has been deleted,
    the command names the installed distribution, from whose metadata pip resolves the extra.
    """
    # Imported here because it is slow to import, and only this error path needs it.
    from importlib.metadata import distributions

    installed = next(iter(distributions(name="fyke")), None)
    if installed is None:
        return shlex.join(["pip", "install", EXTRA_MODULES[extra]])
    origin = json.loads(installed.read_text("direct_url.json") or "{}")
    url, requirement = origin.get("url", ""), f"fyke[{extra}]"
    if vcs_info := origin.get("vcs_info"):
        arguments = [f"{requirement} @ {vcs_info['vcs']}+{url}@{vcs_info['commit_id']}"]
    elif url.startswith("file:") and Path.from_uri(url).exists():
        arguments = ["-e"] if origin.get("dir_info", {}).get("editable") else []
        arguments.append(f"{Path.from_uri(url)}[{extra}]")
    elif url and not url.startswith("file:"):
        arguments = [f"{requirement} @ {url}"]
    else:
        arguments = [requirement]
    # An environment made by uv has no pip.
    uses_uv = (installed.read_text("INSTALLER") or "").strip() == "uv"
    return shlex.join([*(["uv"] if uses_uv else []), "pip", "install", *arguments])
