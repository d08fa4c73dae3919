"""The decoded fields of a log."""

from typing import Any

from evalforge_core.kit import Raw, Struct

NULL = Raw(b"null")


class Scorer(Struct):
    name: str
    score_name: str | None = None
    options: Any = None
    metrics: Any = None

    @property
    def short_name(self) -> str:
        return self.name.rpartition("/")[2]


class Dataset(Struct, frozen=True):
    sample_ids: list[int | str] | None = None


class Config(Struct, frozen=True):
    epochs: int | None = None


class Task(Struct):
    task: str = ""
    model: str = ""
    model_roles: dict[str, Any] | None = None
    dataset: Dataset = Dataset()
    config: Config = Config()
    eval_id: str | None = None
    packages: dict[str, str] = {}
    scorers: list[Scorer] | None = None


class Statistic(Struct):
    value: float | None = None


class Aggregate(Struct):
    name: str
    scorer: str = ""
    reducer: str | None = None
    scored_samples: int | None = None
    metrics: dict[str, Statistic] = {}


class Results(Struct):
    total_samples: int = 0
    early_stopping: Any = None
    scores: list[Aggregate] = []


class Log(Struct):
    eval: Task
    status: str = "started"
    results: Results | None = None
    samples: list[Raw] | None = None
    reductions: Raw = NULL


class Score(Struct, gc=False):
    value: Any = None


class ReducedScore(Score):
    sample_id: int | str | None = None


class Reduction(Struct):
    scorer: str
    reducer: str | None = None
    samples: list[ReducedScore] = []


class Output(Struct, gc=False):
    model: Any = None


class Event(Struct, gc=False):
    event: str = ""
    type: Any = None
    cache: Any = None
    output: Raw = NULL


class Usage(Struct, gc=False):
    input_tokens: float = 0
    output_tokens: float = 0
    total_tokens: float | None = None
    input_tokens_cache_read: float | None = None
    input_tokens_cache_write: float | None = None
    total_cost: float | None = None


class Message(Struct, gc=False):
    """Omits the random `id`, since messages are hashed."""

    role: str | None = None
    content: Any = None


class Opaque(Struct, gc=False):
    """An object of which only the presence is read."""


class Sample(Struct, gc=False):
    id: int | str
    input: str | list[Message]
    target: str | list[str] = ""
    choices: list[str] | None = None
    metadata: dict[str, Any] | None = None
    scores: dict[str, Score] | None = None
    error: Opaque | str | None = None
    invalidation: Opaque | None = None
    model_usage: dict[str, Usage] = {}
    output: Output | None = None
    total_time: float | None = None
    events: Raw = NULL
