"""embed TICKETS MODEL REVISION OUT: writes a unit vector for each ticket."""

import os
import sys

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from tickets import column


def main() -> None:
    tickets, model, revision, out = sys.argv[1:]
    tokenizer = Tokenizer.from_file(hf_hub_download(model, "tokenizer.json", revision=revision))
    tokenizer.enable_padding()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(os.environ.get("PIPE_CPUS", "1"))
    session = onnxruntime.InferenceSession(hf_hub_download(model, "onnx/model.onnx", revision=revision), options)

    batch = tokenizer.encode_batch(column(tickets, "text"))
    ids = np.array([text.ids for text in batch])
    mask = np.array([text.attention_mask for text in batch])
    states = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})[0]
    sums = (states * mask[..., None]).sum(axis=1)
    np.save(out, (sums / np.linalg.norm(sums, axis=1, keepdims=True)).astype(np.float32))
