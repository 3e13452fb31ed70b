from dataclasses import dataclass, field


@dataclass
class Retry:
    times: int = 3


@dataclass
class Upload:
    bucket: str = "reports"
    retry: Retry = field(default_factory=Retry)


print(Upload().retry.times)
