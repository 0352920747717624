"""A language model as a witness or a verifier, through Pydantic AI, which loads at first use."""

from __future__ import annotations

from importlib import import_module
from inspect import signature
from typing import TYPE_CHECKING, Any, Literal, get_args

from cowitness.common.errors import InvalidInput, missing_extra
from cowitness.common.network import httpx_settings
from cowitness.common.text import quoted

if TYPE_CHECKING:
    from pydantic_ai import models, providers

Output = Literal["tool", "native", "prompted"]


class Model:
    """A language model, named as `"PROVIDER:MODEL"`, as a witness or a verifier.

    `model` is a name that Pydantic AI knows, or one of its model objects. `instructions` are added
    to the built-in ones. `output` is how the answer is asked for: as a "tool" call, in the
    provider's "native" JSON mode, or "prompted". Raises `bad-model` or `missing-extra`.
    """

    cited_as: str | None = None
    """Internal. As a `Command`'s."""

    def __init__(
        self, model: str | models.Model, *, instructions: str | None = None, output: Output = "tool"
    ) -> None:
        try:
            from pydantic_ai import UserError, models

            import_module("jsonschema")  # with which it checks an answer
        except ImportError:
            raise missing_extra("llm", "Asking a model") from None
        if output not in get_args(Output) or not isinstance(model, str | models.Model):
            message = 'A model has a name, and the output "tool", "native" or "prompted".'
            raise InvalidInput("bad-model", message)
        try:
            self.model = models.infer_model(model, _provider)
        except (UserError, ImportError, ValueError) as error:
            raise InvalidInput(
                "bad-model",
                f"The model {quoted(model)} cannot be used. {error}",
                hint="Name it as PROVIDER:MODEL, with the provider's key in the environment. "
                "For a server of your own, that is openai-chat:MODEL, with OPENAI_BASE_URL.",
            ) from None
        self.instructions, self.output = instructions, output


def _provider(name: str) -> providers.Provider[Any]:
    """The provider, with our proxy and TLS settings unless it has a transport of its own."""
    from httpx2 import AsyncClient, Limits, Timeout
    from pydantic_ai.providers import infer_provider, infer_provider_class

    kind: Any = infer_provider_class(name)
    if name.startswith("gateway/") or "http_client" not in signature(kind).parameters:
        return infer_provider(name)
    # No connection is kept, since each question may run in another event loop.
    limits, timeout = Limits(max_keepalive_connections=0), Timeout(600, connect=5)
    provider: providers.Provider[Any] = kind(
        http_client=AsyncClient(limits=limits, timeout=timeout, **httpx_settings())
    )
    return provider
