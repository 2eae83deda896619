"""Answers each line of a text file on Ray Data: python ray_batch_generation.py MODEL PROMPTS OUT_FOLDER.

It needs `pip install 'ray[data]'`. Each actor holds one model. On a cluster, which RAY_ADDRESS names, every
node must be able to reach the three paths. MODEL may be a hub id.
"""

import argparse

import ray

import kernlet


class Answerer:
    def __init__(self, model: kernlet.LanguageModel, max_tokens: int) -> None:
        # Ray does not confine an actor, so by default each would use every core of its node.
        kernlet.set_threads(max(1, int(ray.get_runtime_context().get_assigned_resources()["CPU"])))
        self._model, self._max_tokens = model, max_tokens

    def __call__(self, batch: dict) -> dict:
        # A list of prompts advances together, and shares each read of the weights.
        conversations = [[{"role": "user", "content": str(text)}] for text in batch["text"]]
        replies = ["".join(reply) for reply in self._model.generate(conversations, self._max_tokens)]
        return {"prompt": batch["text"], "reply": replies, "threads": [kernlet.threads()] * len(replies)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "prompts", "out"):
        parser.add_argument(name)
    parser.add_argument("--weights", default="q8_0")
    parser.add_argument("--max-tokens", type=int, default=256)
    parser.add_argument("--actors", type=int, default=1)
    parser.add_argument("--cpus", type=int, default=1, help="for each actor")
    given = parser.parse_args()

    # Loading it here finds a bad file at once. What travels to an actor is only its source and options.
    model = kernlet.LanguageModel(given.model, given.weights)
    prompts = ray.data.read_text(given.prompts, encoding="utf-8-sig").repartition(given.actors).materialize()
    replies = prompts.map_batches(
        Answerer,
        fn_constructor_args=(model, given.max_tokens),
        compute=ray.data.ActorPoolStrategy(size=given.actors),
        num_cpus=given.cpus,
        batch_size=16,
    )
    # The writers get no CPU of their own, since the actors may hold them all.
    replies.write_json(given.out, ray_remote_args={"num_cpus": 0})


if __name__ == "__main__":
    main()
