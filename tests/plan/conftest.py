import pytest


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    """An empty working folder, as a user of the installed package has."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def add_baseline(folder):
    def add(name, text):
        file = folder / "baselines" / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text)
        return file

    return add
