"""The bundled methods' steps must stay fit for a CUDA graph. This checks it without a GPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

METHODS = """
    adaptsegnet advent cellseg_ssda cellseg_uda da_adv endouda fda joint macenko mani nuseg_ssda
    nuseg_uda orclemb selfensemb source_instances source_only stain_jitter stain_teacher
    target_statistics unimatch
"""
# Reading a value, a shape that depends on values, a status check, or a tensor from host data.
WAITING = {
    "_local_scalar_dense",
    "equal",
    "nonzero",
    "masked_select",
    "_unique2",
    "_linalg_check_errors",
    "_linalg_eigh",
    "lift_fresh",
}


class Watcher(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.waits = set()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        name = operator.overloadpacket.__name__
        by_mask = name in ("index", "index_put_") and any(
            index is not None and index.dtype == torch.bool for index in args[1]
        )
        if name in WAITING or by_mask:
            self.waits.add(name)
        return operator(*args, **(kwargs or {}))


@pytest.mark.parametrize("name", METHODS.split())
def test_a_step_never_waits_for_the_device(name, make_trainer):
    trainer = make_trainer(name, steps=2, batch=2, crop=32)
    with Watcher() as watcher:
        for warming_up in (True, False):
            batch = trainer.batch(warming_up)
            list(trainer.method.step(batch))
            trainer.method.after_step(batch)
    assert not watcher.waits


@pytest.mark.parametrize("wait", [lambda x: x.sum().item(), lambda x: x[x > 0], torch.linalg.eigh])
def test_the_watcher_sees_waits(wait):
    values = torch.eye(2)
    with Watcher() as watcher:
        wait(values)
    assert watcher.waits
