import os
import tempfile

import pytest

from fyke.core.cache_directory import get_cache_directory


@pytest.fixture
def fallback(tmp_path, monkeypatch):
    """The fallback directory of a user whose home cannot be written, even by root."""
    (tmp_path / "home").touch()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path / f"fyke-cache-{os.getuid()}"


def test_cache_is_in_the_home_directory_unless_xdg_moves_it(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert get_cache_directory() == tmp_path / ".cache" / "fyke"
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "scratch"))
    assert get_cache_directory() == tmp_path / "scratch" / "fyke"


def test_read_only_home_falls_back_to_a_private_temporary_directory(fallback):
    assert get_cache_directory() == get_cache_directory() == fallback
    assert fallback.stat().st_mode & 0o777 == 0o700


def test_fallback_that_other_users_can_write_is_not_used(fallback):
    fallback.mkdir()
    fallback.chmod(0o777)
    directory = get_cache_directory()
    assert directory != fallback
    assert directory.stat().st_mode & 0o777 == 0o700
