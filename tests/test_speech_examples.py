"""The examples that run published speech and language models. They need Hugging Face, or its cache."""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest

import armrt
from support.corpus import corpus_file
from support.decoders import empty_past, genai_decoder
from support.onnx_writer import onnxruntime_outputs

EXAMPLES = Path(__file__).parents[1] / "examples"
MOONSHINE, SMOLLM2 = "onnx-community/moonshine-tiny-ONNX", "HuggingFaceTB/SmolLM2-135M-Instruct"


def published(repository, name):
    hub = pytest.importorskip("huggingface_hub")
    pytest.importorskip("tokenizers")
    try:
        return hub.hf_hub_download(repository, name)
    except OSError as error:
        pytest.skip(f"{repository} cannot be downloaded: {error}")


def printed(name, *arguments, typed=""):
    return subprocess.check_output([sys.executable, EXAMPLES / name, *arguments], input=typed, text=True)


def words_in(recording):
    published(MOONSHINE, "tokenizer.json")
    return re.findall(r"\w+", printed("transcribe.py", recording).lower())


def test_attention_is_found_in_each_layer_of_a_published_export():
    encoder = armrt.load(published(MOONSHINE, "onnx/encoder_model.onnx"), shapes=[(1, 16000)])
    steps = [step.op for step in encoder.placement]
    assert (steps.count("attention"), steps.count("softmax")) == (6, 0)


def test_a_recording_is_transcribed():
    assert words_in(corpus_file("inputs/yes.wav")) == ["yes"]


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not installed")
def test_a_spoken_sentence_is_understood(tmp_path):
    """The voice is random, so one word may be misheard."""
    published("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx.json")
    printed("speak.py", "Please open the window in the morning.", tmp_path / "said.wav")
    assert len({"please", "open", "the", "window", "in", "morning"} - set(words_in(tmp_path / "said.wav"))) <= 1


def test_a_chat_of_two_turns(tmp_path):
    """A small random model, with SmolLM2's tokenizer. onnxruntime reads the whole text anew for each token."""
    for name in ("tokenizer.json", "tokenizer_config.json"):
        shutil.copy(published(SMOLLM2, name), tmp_path)
    tokenizer = pytest.importorskip("tokenizers").Tokenizer.from_file(str(tmp_path / "tokenizer.json")).compile()
    model = genai_decoder(vocabulary=tokenizer.get_vocab_size())
    onnx.save(model, tmp_path / "model.onnx")
    decoder = {"filename": "model.onnx"}
    (tmp_path / "genai_config.json").write_text(json.dumps({"model": {"decoder": decoder, "eos_token_id": 2}}))

    text = "<|im_start|>system\nYou are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>\n"
    wanted = ""
    for line in ("Hello", "Again"):
        text += f"<|im_start|>user\n{line}<|im_end|>\n<|im_start|>assistant\n"
        ids = np.int64(tokenizer.encode(text).ids).reshape(1, -1)
        for _ in range(3):
            feeds = {"input_ids": ids, "attention_mask": np.ones_like(ids), **empty_past(model)}
            ids = np.append(ids, onnxruntime_outputs(model, feeds)[0][:, -1:].argmax(2), 1)
        reply = tokenizer.decode(ids[0, -3:])
        text, wanted = f"{text}{reply}<|im_end|>\n", f"{wanted}{reply}\n"
    assert printed("chat.py", tmp_path, "--most-tokens", "3", typed="Hello\nAgain\n") == wanted
