"""Requests to a model, its replies, and who serves them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from dsh_hookspecs.agents import Agent
    from dsh_hookspecs.messages import Message
    from dsh_hookspecs.sessions import History, Session

EFFORTS = ("off", "minimal", "low", "medium", "high", "xhigh", "max")
Finish = Literal["stop", "max-tokens", "paused"]
"""How a reply ended: complete, cut off at the output limit, or paused by the provider."""


class ModelConfig(NamedTuple):
    """The model for a request, with its settings. None leaves a setting at its default."""

    provider: str
    model: str
    reasoning_effort: str | None = None
    temperature: float | None = None
    max_tokens: int | None = None

    @property
    def name(self) -> str:
        """The model's full name, `PROVIDER/ID`."""
        return f"{self.provider}/{self.model}"


class Section(NamedTuple):
    """A part of the system prompt. `source` is the row that added it."""

    name: str
    text: str
    source: str = ""


class ToolSchema(NamedTuple):
    """A tool as a request describes it to the model. `source` is the row that added it."""

    name: str
    description: str
    parameters: str
    """A JSON Schema as JSON text, so that nothing can change it after it is logged."""
    source: str = ""


class Header(NamedTuple):
    """The model, system prompt and tools of a request: everything except its messages."""

    config: ModelConfig
    sections: tuple[Section, ...] = ()
    tools: tuple[ToolSchema, ...] = ()

    @property
    def system(self) -> str:
        """The system prompt as one text."""
        return "\n\n".join(section.text for section in self.sections)


class Request(NamedTuple):
    """One request to a model."""

    session: Session
    header: Header
    history: History
    purpose: str = "step"
    """Why it is sent. A `step` must come from `session.request`; others are logged when sent."""
    output_limit: int | None = None
    """The header's limit, lowered to what the window and the budget have left."""


class Usage(NamedTuple):
    """The tokens that a request used, as its provider reports them."""

    input_tokens: int = 0
    """The whole prompt, cached or not."""
    output_tokens: int = 0
    """The whole reply, reasoning included."""
    cached_tokens: int = 0
    cache_write_tokens: int = 0
    reasoning_tokens: int = 0


class Reply(NamedTuple):
    """A model's complete reply to a request."""

    message: Message
    finish: Finish = "stop"
    usage: Usage | None = None
    cost: float | None = None
    """US dollars, where the price is known."""


class Delta(NamedTuple):
    """A piece of a streamed reply. The kind `restart` discards the earlier pieces, for a retry."""

    kind: Literal["text", "reasoning", "call", "restart"]
    text: str = ""


OnDeltas = Callable[[Sequence[Delta]], None]


class Model(NamedTuple):
    """One model of a provider, with its limits and abilities."""

    id: str
    context_window: int = 262_144
    max_tokens: int = 32_768
    images: bool = False
    price: Mapping[str, float] | None = None
    """Dollars per million tokens, under keys such as `input`, `output` and `cached`."""
    efforts: Mapping[str, str | None] | None = None
    """The reasoning efforts that it takes, each with the API's name for it. None allows any."""
    compat: Mapping[str, object] = {}
    """Options for the adapter, which override those of the provider."""
    assumed: frozenset[str] = frozenset()
    """The fields that are only guesses. `Llm.route` replaces them with what it can look up."""

    def nearest_effort(self, effort: str | None) -> str | None:
        """Return the effort itself if the model takes it, else the closest that it does take."""
        if effort is None or self.efforts is None or effort in self.efforts:
            return effort
        if effort not in EFFORTS:
            return None
        rank = EFFORTS.index(effort)
        order = [*EFFORTS[rank:], *reversed(EFFORTS[:rank])]
        return next((other for other in order if other in self.efforts), None)


class Provider(NamedTuple):
    """An endpoint that serves models."""

    id: str
    api: str
    """The name of the `Adapter` that speaks its protocol."""
    base_url: str = ""
    api_key_env: str | None = None
    """The name of a credential, never its value."""
    models: Sequence[Model] = ()
    """The models to offer, with the best default first. `Llm.route` completes their facts."""
    any_model: bool = False
    """Whether models that are not listed are accepted too, with default limits."""
    compat: Mapping[str, object] = {}
    """Options that tell the adapter how this provider differs from the standard protocol."""
    display_name: str = ""
    headers: Mapping[str, str] = {}
    key_optional: bool = False
    unlisted: Model = Model("")
    """With `any_model`, what is assumed of a model that is not listed."""
    retry_policy: Mapping[str, float] = {}
    """Settings of the row `llm-retry` that differ for this provider."""
    catalog: str = ""
    """The provider's id in the package `genai-prices`, which has its prices and windows."""
    api_key_command: str | None = None
    """A shell command that prints a short-lived token, which is used in place of a key."""
    sign_in: str | None = None
    """The cloud whose usual credentials stand in for a missing key: `aws`, `google` or `azure`."""


class Route(NamedTuple):
    """The provider and the model that a request goes to."""

    provider: Provider
    model: Model

    def compat(self, switch: str, default: Any = None) -> Any:
        """Return an adapter option: the model's value, else the provider's, else `default`."""
        return self.model.compat.get(switch, self.provider.compat.get(switch, default))


class Adapter(Protocol):
    """The client for one model API. It may add `async offered(provider, key) -> list[str]`."""

    api: str

    async def stream(
        self, request: Request, route: Route, key: str | None, on_deltas: OnDeltas
    ) -> Reply:
        """Send a request once. Raise `ModelError` unless the whole reply arrives."""


class Llm(Protocol):
    """The service that sends requests to models."""

    def providers(self) -> Mapping[str, Provider]:
        """Return the known providers by id."""

    def route(self, config: ModelConfig) -> Route:
        """Find the provider and model of a config. Raises `ModelError` (UNKNOWN_MODEL)."""

    async def describe(self, config: ModelConfig) -> Route:
        """Do the same as `route`, after asking the endpoint for the model's limits if it has them.

        `route` knows the answer from then on. An endpoint that is down is no error here.
        """

    async def stream(self, request: Request, on_deltas: OnDeltas | None = None) -> Reply:
        """Send a request through the `llm_stream` listeners to its provider."""

    def has_key(self, provider: Provider) -> bool:
        """Say whether a provider's key is set, or it needs none."""

    async def offered(self, provider: str | Provider, key: str | None = None) -> list[str]:
        """Ask an endpoint for the ids of its models. The provider and key need not be saved yet."""


class Models(Protocol):
    """The service that knows which model each agent uses, starting from the agent's `Choices`."""

    @property
    def default(self) -> ModelConfig:
        """The model of a new agent for which none is chosen."""

    def resolve(self, name: str) -> ModelConfig:
        """Find the model that `PROVIDER/ID`, a provider's id or a name such as `sonnet` means.

        Raises `ConfigError` (UNKNOWN_MODEL) with the nearest names.
        """

    def suggestions(self) -> list[str]:
        """Return one `PROVIDER/ID` for each provider whose key is set, as for a first run."""

    def current(self, agent: Agent) -> ModelConfig:
        """Return the model that an agent's next request will use."""

    def select(
        self, agent: Agent, model: str | None = None, effort: str | None = None
    ) -> ModelConfig:
        """Switch an agent's model or effort from the next request on, and log it.

        None keeps the present value, and the effort `default` resets it. The model may be named
        in any way that `resolve` accepts.
        """

    def fallbacks(self, agent: Agent) -> Sequence[str]:
        """Return the fallback models: the agent's own, its parent's or the configured ones."""

    def configured(self) -> dict[str, bool]:
        """Return each listed `PROVIDER/ID`, and whether it has the key that it needs."""


class Credentials(Protocol):
    """The service that looks up API keys by name."""

    def source(self, name: str) -> str | None:
        """Say where a key comes from (`environment` or a path), or return None if it is not set."""

    def stored(self) -> Sequence[str]:
        """Return the names of the keys in the user's private file."""

    def store(self, name: str, value: str | None) -> None:
        """Keep a value in the user's private file, or with None remove it. Raises ConfigError."""

    def resolve(self, name: str) -> str:
        """Return the value of a key. Raises an error with the code MISSING_CREDENTIAL."""

    def redact(self, text: str) -> str:
        """Remove from a text every provider's key, and every other key that was resolved."""
