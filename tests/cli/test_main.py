import pytest

from nuseg.cli.main import main


def test_a_path_that_the_system_refuses_gets_a_message(monkeypatch):
    name = "slides" * 100
    monkeypatch.setattr("sys.argv", ["nuseg", "evaluate", name, name, "--out", "scores.csv"])
    monkeypatch.setattr("logging.Logger.addHandler", lambda *_: None)
    with pytest.raises(SystemExit, match=f"Cannot use {name}.*too long"):
        main()
