"""A small random language model, in the form that onnxruntime-genai's builder writes."""

import numpy as np

from support.models import normal
from support.onnx_writer import model_of, random_integers

_CACHE = "float[batch, 2, {}, head_size]"
_PRODUCT = "com.microsoft.MatMulNBits<K=64, N={}, block_size=32>"
_LAYER = """
    n{i} = SimplifiedLayerNormalization(x{i}, gain)
    qkv{i} = {qkv}(n{i}, qkv_values{i}, qkv_scales)
    a{i}, "present.{i}.key", "present.{i}.value" = com.microsoft.GroupQueryAttention
        <num_heads=4, kv_num_heads=2, do_rotary=1>
        (qkv{i}, , , "past_key_values.{i}.key", "past_key_values.{i}.value", last, total, cos, sin)
    x{next} = Add(x{i}, a{i})
"""


def genai_decoder(vocabulary=50, layers=2, positions=128):
    """Four heads of 16, in two groups. The embedding is also the last product."""
    caches = [f"{layer}.{part}" for layer in range(layers) for part in ("key", "value")]
    pasts = ", ".join(f'{_CACHE.format("past")} "past_key_values.{name}"' for name in caches)
    presents = ", ".join(f'{_CACHE.format("total")} "present.{name}"' for name in caches)
    body = "".join(_LAYER.format(i=i, next=i + 1, qkv=_PRODUCT.format(128)) for i in range(layers))
    angles = np.float32(np.arange(positions)[:, None] / 3 ** np.arange(8))
    return model_of(
        f"""(int64[batch, length] input_ids, int64[batch, total] attention_mask, {pasts})
        => (float[batch, length, {vocabulary}] logits, {presents}) {{
            counts = ReduceSum<keepdims=0>(attention_mask, one) lasts = Sub(counts, one) last = Cast<to=6>(lasts)
            shape = Shape(attention_mask) size = Gather(shape, second) total = Cast<to=6>(size)
            rows = Reshape(table, flat)
            x0 = com.microsoft.GatherBlockQuantized<block_size=32>(rows, input_ids, table_scales)
            {body}
            logits = {_PRODUCT.format(vocabulary)}(x{layers}, table, table_scales)
        }}""",
        one=np.int64([1]),
        second=np.int64(1),
        flat=np.int64([vocabulary, 32]),
        table=random_integers(vocabulary, 2, 16),
        table_scales=normal(vocabulary, 2) / 64,
        qkv_scales=normal(128, 2) / 16,
        gain=normal(64),
        cos=np.cos(angles),
        sin=np.sin(angles),
        **{f"qkv_values{i}": np.roll(random_integers(128, 2, 16), i) for i in range(layers)},
    )


def empty_past(model, batch=1):
    return {x.name: np.zeros((batch, 2, 0, 16), np.float32) for x in model.graph.input if x.name.startswith("past")}
