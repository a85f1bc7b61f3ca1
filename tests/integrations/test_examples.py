import manual


def test_the_examples_of_the_libraries_page_run():
    examples = manual.examples([manual.ROOT / "docs/guide/libraries.md"])
    assert examples and manual.failures(examples) == {}
