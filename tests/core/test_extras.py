import json
import sys

import pytest

from fyke.core.errors import UsageError
from fyke.core.extras import get_install_command, is_extra_installed, require_extra


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Put the metadata of an installation first on `sys.path`."""

    def write_metadata(direct_url, installer="pip"):
        directory = tmp_path / "fyke-1.0.dist-info"
        directory.mkdir()
        (directory / "METADATA").write_text("Name: fyke\nVersion: 1.0\n")
        (directory / "INSTALLER").write_text(installer)
        (directory / "direct_url.json").write_text(json.dumps(direct_url))
        monkeypatch.syspath_prepend(tmp_path)

    return write_metadata


def test_missing_extra_is_a_usage_error_with_the_install_command(install, tmp_path, monkeypatch):
    install({"url": tmp_path.as_uri(), "dir_info": {"editable": True}})
    monkeypatch.setitem(sys.modules, "torch", None)
    assert not is_extra_installed("networks")
    with pytest.raises(UsageError, match="The method cnn needs the extra 'networks'") as raised:
        require_extra("networks", "The method cnn")
    assert str(raised.value).endswith(f"pip install -e '{tmp_path}[networks]'")


def test_command_for_a_git_install_keeps_its_commit_and_installer(install):
    url = "https://example.org/fyke.git"
    install({"url": url, "vcs_info": {"vcs": "git", "commit_id": "abc"}}, installer="uv")
    assert get_install_command("evaluate") == f"uv pip install 'fyke[evaluate] @ git+{url}@abc'"


def test_command_names_the_wheel_while_it_exists(install, tmp_path):
    wheel = tmp_path / "my downloads" / "fyke-1.0-py3-none-any.whl"
    wheel.parent.mkdir()
    wheel.touch()
    install({"url": wheel.as_uri(), "archive_info": {}})
    assert get_install_command("networks") == f"pip install '{wheel}[networks]'"
    wheel.unlink()
    assert get_install_command("networks") == "pip install 'fyke[networks]'"
