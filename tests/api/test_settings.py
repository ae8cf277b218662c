import pytest

from dsguard import UsageError
from dsguard.api.settings import scan_options, shard_options
from tests.builders import cut, image, put


@pytest.fixture(autouse=True)
def in_a_subfolder(tmp_path, monkeypatch):
    (tmp_path / "inner").mkdir()
    monkeypatch.chdir(tmp_path / "inner")


@pytest.mark.parametrize("value", ["2e9", "2_000_000_000", " 2000000000", 2e9])
def test_counts(value):
    assert scan_options({"max_elems": value}).max_elems == 2_000_000_000


@pytest.mark.parametrize(
    ("value", "nbytes"), [("512MB", 512e6), ("2GiB", 2**31), ("1.5 g", 1.5e9), ("1e3", 1000), (77, 77)]
)
def test_sizes(value, nbytes):
    assert scan_options({"memory": value}).memory == nbytes


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"batch_size": 0}, "--batch-size 0: expected a whole number of at least 1"),
        ({"batch_size": "2.5"}, "whole number"),
        ({"batch_size": True}, "whole number"),
        ({"batch_size": "1e999999999"}, "below 2"),
        ({"batch_size": "nan"}, "whole number"),
        ({"world_size": 1e9}, "at most 1,000,000"),
        ({"memory": "lots"}, "512MB"),
        ({"bach_size": 2}, "did you mean batch_size"),
        ({"framework": "pytorch"}, "--for 'pytorch': did you mean torch"),
        ({"ignore": "duplicates"}, "did you mean duplicate"),
        ({"shuffle": True}, "unknown option"),
    ],
)
def test_bad_values_are_explained(options, words):
    with pytest.raises(UsageError, match=words):
        scan_options(options)


@pytest.mark.parametrize(
    ("name", "head"),
    [
        ("dsguard.toml", ""),
        ("dsguard.toml", "\ufeff[tool.dsguard]\r\n"),
        ("pyproject.toml", "[tool.dsguard]\n"),
    ],
)
def test_settings_apply_and_options_override_them(tmp_path, name, head):
    put(
        tmp_path / name,
        head + 'batch-size = 8\nworld_size = 2\nfor = "Torch"\nignore = ["duplicate"]\nseed = 3',
    )
    options = scan_options({"batch_size": 16, "world_size": None})
    assert (options.batch_size, options.world_size) == (16, 2)
    assert (options.framework, options.ignore) == ("torch", ("duplicate",))
    assert shard_options({})[1].seed == 3


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("exlude = []", "unknown setting exlude; did you mean exclude"),
        ("crop = ", "line 1|end of"),
        ("seed = 1\ncrop =\xa08", "line 2.*no-break space.*ordinary space"),
        ("for = \u201ctorch\u201d", "left double quotation mark.*straight quote"),
        ('for = "torch\u201d', "right double quotation mark"),
        ("batch\u2013size = 8", "en dash.*a hyphen"),
        ("crop\u200b = 8", "zero width space.*delete it"),
        ("crop = -1", "crop = -1"),
        ('cluster = "tcp://127.0.0.1:1"', "cannot be a setting"),
        ("batch_size = 1\nbatch-size = 2", "given twice"),
    ],
)
def test_bad_settings_name_their_file(tmp_path, content, words):
    put(tmp_path / "dsguard.toml", content)
    with pytest.raises(UsageError, match=rf"dsguard\.toml: .*({words})"):
        scan_options({})


@pytest.mark.parametrize("name", ["dsguard.TOML", "DSGuard.toml"])
def test_the_case_of_the_name_does_not_matter(tmp_path, name):
    put(tmp_path / name, "crop = 8")
    assert scan_options({}).crop == 8


def test_the_command_line_turns_a_setting_off(tmp_path, cli):
    put(tmp_path / "dsguard.toml", "quick = true")
    put(tmp_path / "photos/a.jpg", cut(image(1)))
    assert cli("scan", "photos", "--no-quick").returncode == 1
