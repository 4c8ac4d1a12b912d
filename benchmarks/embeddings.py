"""Embed WordNet definitions and bank questions with all-MiniLM-L6-v2, as real benchmark data."""

from pathlib import Path

import numpy as np
import pandas as pd

_MODEL = "Xenova/all-MiniLM-L6-v2"
_WORDNET = Path("/usr/share/wordnet")
_QUESTIONS = Path(__file__).parents[2] / "shared" / "data" / "text" / "banking77.csv.gz"
_CACHE = Path.home() / ".cache" / "gpucx-benchmarks"
_BATCH = 32


def embed(texts, threads=0):
    """Return a 384-column float32 unit vector for each text. `threads=0` uses every core."""
    import onnxruntime
    from huggingface_hub import hf_hub_download
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(hf_hub_download(_MODEL, "tokenizer.json"))
    tokenizer.padding = None
    encode = tokenizer.compile().encode
    tokens = [encode(text).ids for text in texts]
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    model = onnxruntime.InferenceSession(hf_hub_download(_MODEL, "onnx/model.onnx"), options)

    vectors = np.empty((len(texts), 384), np.float32)
    lengths = np.array([len(ids) for ids in tokens])
    for length in np.unique(lengths):  # texts of one length need no padding
        same_length = np.flatnonzero(lengths == length)
        for batch in np.split(same_length, range(_BATCH, len(same_length), _BATCH)):
            ids = np.array([tokens[index] for index in batch], np.int64)
            inputs = {
                "input_ids": ids,
                "attention_mask": np.ones_like(ids),
                "token_type_ids": np.zeros_like(ids),
            }
            vectors[batch] = model.run(None, inputs)[0].mean(axis=1)
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def wordnet_embeddings(count):
    """Embed `count` random definitions, with a cache on disk. Needs Debian's wordnet-base."""
    path = _CACHE / f"wordnet-{count}.npy"
    if not path.exists():
        definitions = [
            line.split(" | ")[1].split(";")[0].strip()
            for part in ("noun", "verb", "adj", "adv")
            for line in (_WORDNET / f"data.{part}").read_text().splitlines()
            if not line.startswith(" ")  # indented lines are the licence
        ]
        chosen = np.random.default_rng(0).choice(len(definitions), count, replace=False)
        _CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, embed([definitions[index] for index in chosen]))
    return np.load(path)


def question_embeddings():
    """Return the Banking77 questions' embeddings, which are cached on disk, and class codes."""
    table = pd.read_csv(_QUESTIONS)
    path = _CACHE / "banking77.npy"
    if not path.exists():
        _CACHE.mkdir(parents=True, exist_ok=True)
        np.save(path, embed(table.text.tolist()))
    return np.load(path), pd.factorize(table.label)[0]
