"""Holds equal weights once in a process. Each signature of a file is compiled alone, and most have the same weights."""

from __future__ import annotations

import mmap
import os
from typing import Any

import numpy as np

from armrt._kernels.engine import KEY_BYTES, Pages, digest_of_bytes
from armrt._support.interning import Interned
from armrt.ir.constant import foreign_owner
from armrt.ir.tensor import Array
from armrt.runtime.blueprint import Blueprint
from armrt.runtime.native import Native

_KEY = os.urandom(KEY_BYTES)


class _Pooled(np.ndarray[Any, Any]):
    key: bytes


_pool: Interned[_Pooled] = Interned()


def _pooled(weight: Array) -> Array:
    if weight.nbytes < mmap.PAGESIZE:
        return weight
    key = digest_of_bytes(weight.data, _KEY)
    if isinstance(pages := foreign_owner(weight), Pages):
        pages.drop()
    return _pool.item(key, weight.view, _Pooled)


def pool_weights(blueprint: Blueprint) -> None:
    """For a blueprint that no model runs yet."""
    for variant in blueprint.variants:
        if isinstance(variant, Native):
            variant.weights = list(map(_pooled, variant.weights))
