from typer.testing import CliRunner

from ticketproof.cli import app


def inspect(*arguments):
    result = CliRunner().invoke(app, ["inspect", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.output


def test_it_shows_the_prompt_as_sent_and_a_leaf_for_every_answer(tiny_model):
    output = inspect("support", "--model", tiny_model, "--text", "Help\x1b[2J")
    assert "<|im_start|>user\nHelp\\u001b[2J<|im_end|>\n<|im_start|>assistant" in output
    assert '{"category":"technical","priority":"high","product":"P02"}' in output
    assert output.count(" EOS\n") == 48


def test_it_shows_the_first_choices_of_an_open_contract(tiny_model):
    output = inspect("dossiers", "--model", tiny_model)
    assert "facturation" in output.partition("Grammar")[2].replace("|", "")
