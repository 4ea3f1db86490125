import pytest

from nuseg.cli.main import main


@pytest.mark.parametrize("verb", [["evaluate", "."], ["predict", "general"]])
def test_a_path_that_the_system_refuses_gets_a_message(monkeypatch, tmp_path, verb):
    monkeypatch.chdir(tmp_path)
    name = "slides" * 100
    monkeypatch.setattr("sys.argv", ["nuseg", *verb, name, "--out", "out.csv"])
    monkeypatch.setattr("logging.Logger.addHandler", lambda *_: None)
    with pytest.raises(SystemExit, match=f"Cannot use {name}.*too long"):
        main()
