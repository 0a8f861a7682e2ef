import sys
from types import SimpleNamespace

from jaxanneal.driver import progress


def test_a_notebook_gets_one_display_that_is_updated_and_cleared(monkeypatch):
    shown = []

    def display(first, display_id):
        shown.append(first)
        return SimpleNamespace(update=lambda content, raw=False: shown.append(content))

    shell = SimpleNamespace(kernel=object())
    monkeypatch.setitem(sys.modules, "IPython", SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", SimpleNamespace(display=display))
    bar = progress.ProgressBar("Annealing", None)
    bar.update(0.1, "too early")
    assert not shown
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    bar.update(0.5, "step [b]5")
    bar.close()
    text = shown[-2]._repr_mimebundle_([], [])["text/plain"]
    assert "50%" in text
    assert "step [b]5" in text
    assert shown[-1] == {"text/plain": ""}


def test_a_pipe_gets_no_bar(monkeypatch, capsys):
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    bar = progress.ProgressBar("Annealing", None)
    bar.update(0.5, "step 5")
    bar.close()
    assert capsys.readouterr() == ("", "")
