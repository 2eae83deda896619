"""A language model's weights and tokenizer."""

from collections.abc import Iterable
from functools import cached_property

from kernlet import _core
from kernlet._arguments import choice, target_format, whole
from kernlet._core import Error
from kernlet._generation import Generation, Sampling
from kernlet._hub import Source, locate
from kernlet._session import Progress, Session
from kernlet._tokenizer import Messages, Tokenizer

DEFAULT_MAX_TOKENS = 256


class LanguageModel:
    """From a GGUF file, a Hugging Face folder, a hub id, or "hub-id:file.gguf".

    `weights` converts the matrices at load, to "q8_0", "q4_0", "f32", "f16" or "bf16"; "int8" is "q8_0",
    and None keeps the stored formats. Any number of threads may run sessions of one model.
    """

    def __init__(
        self,
        source: Source,
        weights: str | None = None,
        precision: str = "exact",
        device: str = "cpu",
        *,
        progress: Progress | None = None,
    ) -> None:
        if device != "cpu":
            raise Error(f"LanguageModel: device is {device!r}; expected 'cpu'")
        mode = choice("LanguageModel", "precision", precision, _core.Precision)
        if weights is not None:
            weights = target_format("LanguageModel", "weights", "q8_0" if weights == "int8" else weights)
        self._path = locate(source)
        self._model = _core.LanguageModel.load(self._path, weights, mode, progress)

    @cached_property
    def tokenizer(self) -> Tokenizer:
        return Tokenizer(self._path)

    @property
    def vocab_size(self) -> int:
        return int(self._model.info.vocabulary)

    @property
    def hidden_size(self) -> int:
        return int(self._model.info.hidden)

    @property
    def trained_context(self) -> int:
        return int(self._model.info.trained_context)

    def __repr__(self) -> str:
        info = self._model.info
        size = f"{info.layers} layers of {info.hidden}, {info.weight_bytes / 1e6:.0f} MB"
        return f"<LanguageModel {info.family}, {size}>"

    def session(self, context: int | None = None, kv: str = "f16") -> Session:
        """A new sequence of up to `context` tokens: by default 4096, or the trained length if less.

        `kv` is how it keeps keys and values: "f32", "f16" or "int8". Mamba keeps none, and by default has
        no limit.
        """
        return Session(self._model, context, kv)

    def generate(
        self,
        prompt_or_messages: str | Messages,
        max_tokens: int = DEFAULT_MAX_TOKENS,
        temperature: float = 0.0,
        top_k: int | None = None,
        top_p: float | None = None,
        stop: str | Iterable[str] = (),
        seed: int | None = None,
        *,
        context: int | None = None,
        kv: str = "f16",
        progress: Progress | None = None,
    ) -> Generation:
        """Yields text that continues a string, or that answers messages put in the model's chat template.

        It ends at an end token, before a `stop` string, or after `max_tokens`. The context is by default
        as long as that needs, up to the trained length; if it fills, the iterator raises `Error`.
        """
        prompt = self._encode(prompt_or_messages)
        if context is None:
            needed = len(prompt) + whole("generate", "max_tokens", max_tokens)
            context = min(max(needed, 1), self.trained_context)
        sampling = Sampling(max_tokens, temperature, top_k, top_p, stop, seed)
        return Generation(
            self.session(context, kv),
            self.tokenizer,
            prompt,
            isinstance(prompt_or_messages, str),
            sampling,
            progress,
        )

    def _encode(self, prompt: str | Messages) -> list[int]:
        if isinstance(prompt, str):
            return self.tokenizer.encode(prompt)
        return self.tokenizer.encode(self.tokenizer.apply_chat_template(prompt), add_special_tokens=False)
