"""A pytest plugin (`-p helpers.faults`) that plants the backend fault named in FAULT."""

import math
import os
from dataclasses import replace

import pytest

from ticketproof.backends.local import chat, engine


def dropped_line(patch):
    encode = chat.Chat.encode

    def shortened(self, request):
        return encode(self, replace(request, system=request.system.rpartition("\n")[0]))

    patch.setattr(chat.Chat, "encode", shortened)


def rope_base(patch):
    def change(model):
        rotary = model.get_decoder().rotary_emb
        base = model.config.rope_parameters["rope_theta"]
        rotary.inv_freq **= math.log(1.1 * base, base)

    _after_loading(patch, change)


def scaled_layer(patch):
    def change(model):
        layers = model.get_decoder().layers
        layers[len(layers) // 2].register_forward_hook(lambda _, __, output: output * 1.05)

    _after_loading(patch, change)


def _after_loading(patch, change):
    load = engine.load_model

    def changed(*arguments):
        change(model := load(*arguments))
        return model

    patch.setattr(engine, "load_model", changed)


def pytest_configure(config):
    config.add_cleanup((patch := pytest.MonkeyPatch()).undo)
    globals()[os.environ["FAULT"]](patch)
