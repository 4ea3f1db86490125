from contextlib import suppress

import jsonschema
import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from snakemake.cli import parse_config

from nuseg.errors import NusegError
from nuseg.plan import fields
from nuseg.plan.config import load_config, merged, pairs_of, parse_settings
from nuseg.plan.documents import read_yaml, validated
from nuseg.support.locations import BUNDLED

CLEAN = """\
recipe: demo
methods: [source_only, fda]
results: résultats
settings:
  fda: {beta: 0.0001}
recipes:
  demo:
    steps: 1000
    learning_rate: 0.0001
"""


def load(folder, content):
    (folder / "config.yaml").write_bytes(content.encode() if isinstance(content, str) else content)
    return load_config()


def test_own_file_changes_only_what_it_names(folder):
    bundled = load_config()
    config = load(folder, CLEAN)
    changed = {"steps": 1000, "learning_rate": 0.0001}
    assert config["recipes"]["demo"] == bundled["recipes"]["demo"] | changed
    assert config["recipes"]["fast"] == bundled["recipes"]["fast"]
    assert load_config({"recipe": "paper"})["recipe"] == "paper"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace("0.0001", "1e-4"),
        CLEAN.replace("0.0001", "1E-04").replace("1000", "1e3"),
        CLEAN.replace("0.0001", "'0.0001'").replace("1000", '"1000"'),
        CLEAN.replace("[source_only, fda]", "source_only, fda"),
        CLEAN.replace("[source_only, fda]", "\n- source_only\n- fda"),
        f"---\n\n{CLEAN}datasets:\ntables:\n\n\n".replace("\n", "  \n"),
    ],
)
def test_reads_the_same_however_it_was_saved(folder, saved):
    config, clean = load(folder, saved), load(folder, CLEAN)
    assert config == clean
    assert type(config["recipes"]["demo"]["steps"]) is int


def test_command_line_text_gets_its_types():
    given = parse_config(
        [
            "methods=fda",
            "repeats=null",
            "results=2027",
            "labelled_pcts=[10,50]",
            "datasets={kirc: '#kidney'}",
            "settings={fda: {beta: 1e-2}}",
            "recipes={fast: {augment: false, backbones: {unet: {pretrained: false}}}}",
        ]
    )
    config = load_config(given)
    assert config["methods"] == ["fda"]
    assert config["repeats"] is None
    assert config["results"] == "2027"
    assert config["labelled_pcts"] == [10, 50]
    assert config["datasets"] == {"kirc": "#kidney"}
    assert config["settings"] == {"fda": {"beta": 0.01}}
    assert config["recipes"]["fast"]["augment"] is False
    assert config["recipes"]["fast"]["backbones"]["unet"]["pretrained"] is False


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("repeat: 2", "Unknown key 'repeat'. Did you mean 'repeats'"),
        ("recipes: {fast: {stpes: 2}}", r"\(under recipes.fast\) 'stpes'. Did you mean 'steps'"),
        ("recipe: Fast", "Unknown recipe 'Fast'. Did you mean 'fast'"),
        ("methods: [nuseguda]", "Unknown method 'nuseguda'. Did you mean 'nuseg_uda'"),
        ("methods: []", "at least one method"),
        ("settings: {fad: {beta: 1}}", "Unknown method 'fad'"),
        ("settings: {fda: {betta: 1}}", "'betta'. Did you mean 'beta'"),
        ("settings: {fda: {beta: high}}", "'beta' of fda is 'high'"),
        ("tables: {table3: [{method: fda, variant: v, settings: {bta: 1}}]}", "'bta'"),
        ("tables: {table3: [{method: fda, settings: {beta: 1}}]}", "no 'variant'"),
        ("tables: {table3: [{method: fda, backbone: fcn9}]}", "Unknown backbone 'fcn9'"),
        ("tables: {table3: [{method: fda, labelled_pct: 10}]}", "fda uses no target labels"),
        ("tables: {table3: [{method: joint}]}", "joint needs target labels"),
        ("recipes: {fast: {pairs: [[monuseg, tbnc]]}}", "data set 'tbnc'. Did you mean 'tnbc'"),
        ("recipes: {fast: {pairs: [monuseg, tnbc]}}", r"as in \[\[monuseg, tnbc\]\]"),
        ("recipes: {fast: {pairs: [[tnbc, tnbc]]}}", "two different data sets"),
        ("recipes: {fast: {pairs: [[kirc, tnbc]]}}", "datasets.kirc names no folder"),
        ("datasets: {KIRC: somewhere}", "'KIRC' is in no recipe's pairs"),
        ("datasets: {tnbc: somewhere}", "built-in data set"),
        ("datasets: {../up: somewhere}", "letters, digits"),
        ("recipes: {mine: {steps: 5}}", "recipes.mine lacks pairs, repeats, backbones, batch"),
        ("recipes: {published: {steps: 5}}", "other folders of the results"),
        ("recipes: {fast: {backbones: {unet: {architecture: u-net}}}}", "Did you mean 'unet'"),
        ("recipes:\n  fast:\n    learning_rate: 0,001", "learning_rate is '0,001'. Give a number"),
        ("steps: true", "steps is True. Give a whole number"),
        ("steps: 2.5", "steps is 2.5. Give a whole number"),
        ("recipes: {fast: {clip: .nan}}", "recipes.fast.clip is nan. Give a number"),
        ("recipes: {fast: {averaged_share: 50}}", "50 is greater than the maximum of 1"),
        ("recipes: {fast: {tuning_pairs: [[tnbc, mars]]}}", "Unknown data set 'mars'"),
        ("tables: {table3: [{metod: fda}]}", r"\(under tables.table3\[0\]\) 'metod'"),
        ("tuning: {trails: 3}", "Did you mean 'trials'"),
        ("repeats: 0", "repeats: 0 is less than the minimum of 1"),
        ("split: patients", "Unknown split 'patients'. Did you mean 'patient'"),
        ("recipe: demo\nsteps: 5\nrecipe: fast", "line 3: 'recipe' is already given on line 1"),
        ("recipes:\n\tfast: {}", "line 2.*plain spaces"),
        ("recipe:", "recipe is empty"),
        ('datasets:\n  kirc: "C:\\data\\kirc"', "line 2.*single quotes"),
        ("recipe:demo", "a space after each colon"),
        ("results: résultats".encode("cp1252"), "Save it as UTF-8"),
    ],
)
def test_a_mistake_is_named(folder, text, message):
    with pytest.raises(NusegError, match=message) as error:
        load(folder, text)
    assert "config.yaml" in str(error.value)


def test_a_mistake_on_the_command_line_is_not_blamed_on_the_file():
    with pytest.raises(NusegError, match=r"^Given on the command line: Unknown key 'method'"):
        load_config({"method": "fda"})


def test_another_architecture_replaces_the_whole_backbone():
    base = {"unet": {"architecture": "light_unet", "encoder": "a"}}
    assert merged(base, {"unet": {"architecture": "unet"}}) == {"unet": {"architecture": "unet"}}
    assert merged(base, {"unet": {"encoder": "b"}})["unet"]["architecture"] == "light_unet"


def test_kirc_joins_the_real_recipes_once_it_has_a_folder():
    public = [("monuseg", "tnbc"), ("tnbc", "monuseg")]
    assert pairs_of(load_config(), "fast") == public
    config = load_config({"datasets": {"kirc": "kidney"}})
    for recipe in ("fast", "paper"):
        assert pairs_of(config, recipe) == [*public, ("kirc", "tnbc"), ("tnbc", "kirc")]
    assert pairs_of(config, "demo") == [("demo_a", "demo_b")]


def test_a_loaded_config_loads_unchanged(folder):
    config = load(folder, CLEAN)
    assert load_config(config) == config


SCALARS = st.none() | st.booleans() | st.integers(-1, 3) | st.floats() | st.text(max_size=4)
KEYS = st.sampled_from(["fast", "unet", "pairs", "steps", "backbones", "kirc", "table1", 1])
VALUES = st.recursive(
    SCALARS, lambda v: st.lists(v, max_size=2) | st.dictionaries(KEYS, v, max_size=2), max_leaves=4
)
DEFAULTS = read_yaml(BUNDLED / "config.yaml")


@settings(max_examples=150, deadline=None, derandomize=True)
@given(st.sampled_from(sorted(DEFAULTS)), VALUES)
def test_any_value_is_refused_in_words_or_reads_back_the_same(key, value):
    document = None
    with suppress(NusegError):
        document = validated(fields.ConfigFile, merged(DEFAULTS, {key: value}), "here")
    if document:
        again = validated(fields.ConfigFile, document, "here")
        assert yaml.safe_dump(again) == yaml.safe_dump(document)


def test_the_committed_schema_is_the_models_and_passes_the_bundled_config():
    """To renew it: python -m nuseg.plan.fields > workflow/schemas/config.schema.yaml"""
    schema = read_yaml(BUNDLED / "workflow/schemas/config.schema.yaml")
    assert schema == yaml.safe_load(fields.schema_text())
    jsonschema.validate(DEFAULTS, schema)
    with pytest.raises(jsonschema.ValidationError, match="minimum"):
        jsonschema.validate(merged(DEFAULTS, {"recipes": {"fast": {"steps": 0}}}), schema)


@pytest.mark.parametrize(
    "model", [fields.ConfigFile, fields.RecipeEntry, fields.RowEntry, fields.Tuning]
)
def test_the_manual_has_each_key_as_it_is_described(model):
    manual = (BUNDLED / "docs/configuration.md").read_text()
    for name, field in model.model_fields.items():
        assert f"| `{name}` | {field.description}" in manual


@pytest.mark.parametrize(
    "text",
    [
        "model: resnet\nsteps: 7\nlr: 0.1",
        "defaults:\n  - db: mysql\ndatasets: [a, b]",
        "method: adam",
        "net: !!python/name:torch.nn.Linear",
        "- a\n- b",
        "kind: Pod\n---\nkind: Service",
        "name: {{ template }}",
    ],
)
def test_a_training_passes_over_another_programs_files(folder, add_baseline, text):
    bundled = load_config()
    add_baseline("Random Forest.py", "print(")
    (folder / "config.yaml").write_text(text)
    assert load_config(for_training=True) == bundled
    with pytest.raises(NusegError):
        load_config()


@pytest.mark.parametrize(
    "text",
    [
        "stpes: 7",
        "recipe: demo\nlr: 0.1",
        "recepies: {fast: {steps: 7}}",
        "setings: {fda: {beta: 0.1}}",
        "settings: {fda: {betta: 0.1}}",
        "options: {stain_teacher: {warm_up: 0.1}}",
        '{"steps": 7, "recipe": "fats"}',
        '{"stpes": 7, "recipe": "fast"}',
        "recipes:\n\tfast: {steps: 7}",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_training_still_names_a_mistake_in_nusegs_own_config(folder, text, encoding):
    (folder / "config.yaml").write_text(text, encoding)
    with pytest.raises(NusegError, match=r"config\.yaml"):
        load_config(for_training=True)


def test_settings_on_the_command_line_are_read_as_in_a_file():
    given = ["a=1e-4", " b = false ", "c=[1, 2]", "d=x=y", "e=3"]
    assert parse_settings(given) == {"a": 0.0001, "b": False, "c": [1, 2], "d": "x=y", "e": 3}
    for wrong in (["a"], ["a="], ["=1"], ["a=1", "a=2"]):
        with pytest.raises(NusegError, match="--set"):
            parse_settings(wrong)
