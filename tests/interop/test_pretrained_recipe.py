"""The recipes on using a model's tokenizer, as written."""

from pages import code, fences, run_shell


def test_the_python_and_then_the_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    exec(code("recipes/pretrained"), page := {})
    assert page["ids"] == page["rows"][0, :2].tolist() == [15496, 995]
    printed = run_shell("".join(fences("recipes/pretrained", "sh")), tmp_path)
    assert "15496" in printed and printed.split()[-2:] == ["tokens", "8"]


def test_the_recipe_finds_a_token_and_bans_a_word():
    exec(code("recipes/finding"), page := {})
    assert page["text"][slice(*page["spans"][page["index"]])] == "opot"
    assert "York" in page["before"] and "York" not in page["after"]
