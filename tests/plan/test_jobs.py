from pathlib import Path

import pytest

from nuseg.errors import NusegError
from nuseg.plan.config import load_config
from nuseg.plan.grid import Grid
from nuseg.plan.jobs import Jobs


def jobs(**overrides):
    return Jobs(Grid(load_config(overrides)))


def test_only_pretrained_encoders_are_downloaded():
    def receipts(**backbone):
        unet = {"architecture": "light_unet", **backbone}
        planned = jobs(recipes={"fast": {"backbones": {"unet": unet}}})
        return planned.encoder_receipts(planned.runs["tnbc-to-monuseg/source_only/repeat0"])

    assert receipts(encoder="resnet18.a1_in1k") == [Path("results/encoders/resnet18.a1_in1k.txt")]
    assert receipts(encoder="resnet18.a1_in1k", pretrained=False) == []
    assert receipts(architecture="unet") == []


def test_a_recipe_of_ones_own_asks_for_what_fast_does():
    config = load_config()
    mine = {"recipe": "mine", "recipes": {"mine": config["recipes"]["demo"]}}
    request = jobs(**mine, resources={"mine": {"threads": 3}}).training_request
    assert (request.threads, request.mem_mb) == (3, config["resources"]["fast"]["mem_mb"])


def test_a_folder_named_like_a_built_in_set_stays_a_folder():
    planned = jobs(datasets={"kirc": "tnbc"})
    assert (planned.dataset_source("kirc"), planned.dataset_source("tnbc")) == ("./tnbc", "tnbc")
    with pytest.raises(NusegError, match=r"datasets\.kirc is tnbc, which is not a folder"):
        planned.dataset_state("kirc")
