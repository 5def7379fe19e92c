"""Train a tiny model with TRL's GRPO trainer on the CPU, with rewards from `keval serve`.

Run it in the trainer's environment, which needs `trl` and not keval. The model starts from random weights, and first
learns only the grammar of a one-line kernel. It exits with 1 unless the mean reward then rises.
"""

import argparse
import itertools
import re
import runpy
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from datasets import Dataset
from tokenizers import Tokenizer, models, pre_tokenizers
from transformers import LlamaConfig, LlamaForCausalLM, PreTrainedTokenizerFast
from trl import GRPOConfig, GRPOTrainer

CLIENT = Path(__file__).parents[1] / "kevalcli" / "client.py"
PROBLEMS = {"double": "x * 2", "square": "x.square()"}
PROBLEM = "import torch\ndef reference(x):\n    return {}\ndef get_inputs():\n    return [torch.randn(256)]\n"
KERNELS = [f"def kernel(x): return x {sign} {right} <end>" for sign in "+-*" for right in ("x", "2", "y")]


def new_tokenizer() -> PreTrainedTokenizerFast:
    words = sorted({"<pad>", *PROBLEMS, *" ".join(KERNELS).split()})
    tokenizer = Tokenizer(models.WordLevel({word: number for number, word in enumerate(words)}, "<pad>"))
    tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<end>", pad_token="<pad>")


def new_model(tokenizer: PreTrainedTokenizerFast) -> LlamaForCausalLM:
    """It answers each problem with any of the kernels, of which most are wrong and a third raise."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 2}
    model = LlamaForCausalLM(LlamaConfig(vocab_size=len(tokenizer), **sizes))
    texts = [" ".join(pair) for pair in itertools.product(PROBLEMS, KERNELS)]
    tokens = tokenizer(texts, return_tensors="pt")["input_ids"]
    optimizer = torch.optim.Adam(model.parameters(), 3e-3)
    for _ in range(300):
        model(tokens, labels=tokens).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    return model


def train(url: str, steps: int, folder: str) -> list[float]:
    """The mean reward of each step."""
    tokenizer = new_tokenizer()
    trainer = GRPOTrainer(
        model=new_model(tokenizer),
        processing_class=tokenizer,
        reward_funcs=runpy.run_path(str(CLIENT))["TRLReward"](url),
        train_dataset=Dataset.from_list([{"prompt": name, "problem": name} for name in PROBLEMS]),
        args=GRPOConfig(
            folder,
            use_cpu=True,
            bf16=False,
            max_steps=steps,
            num_generations=16,
            per_device_train_batch_size=32,
            max_completion_length=8,
            learning_rate=3e-3,
            logging_steps=1,
            save_strategy="no",
            report_to="none",
        ),
    )
    trainer.train()
    return [entry["reward"] for entry in trainer.state.log_history if "reward" in entry]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keval", default="keval", help="The keval program, from its own environment.")
    parser.add_argument("--steps", type=int, default=30)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="keval-grpo-") as folder:
        Path(folder, "problems").mkdir()
        for name, body in PROBLEMS.items():
            Path(folder, "problems", f"{name}.py").write_text(PROBLEM.format(body))
        argv = [options.keval, "serve", "--problems", f"{folder}/problems", "--out", f"{folder}/run", "--port", "0"]
        with subprocess.Popen([*argv, "--device", "cpu", "--no-timing"], stderr=subprocess.PIPE, text=True) as server:
            try:
                url = next(found[0] for line in server.stderr if (found := re.search(r"http://\S+", line)))
                rewards = train(url, options.steps, folder)
            finally:
                server.terminate()
    first, last = statistics.mean(rewards[:3]), statistics.mean(rewards[-3:])
    print(f"Mean reward over {len(rewards)} steps: {first:.2f} in the first three, {last:.2f} in the last three.")
    sys.exit(last <= first)


if __name__ == "__main__":
    main()
