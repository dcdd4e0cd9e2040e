"""What can go wrong between a program and the server."""

from oodflow_client.answers import Job


class ClientError(Exception):
    """Base of every error that the client raises on purpose."""


class UnreachableError(ClientError):
    """No answer came."""


class ProblemError(ClientError):
    """The server's problem document. `retry_after` is in seconds, if the server said when to try again."""

    def __init__(self, status: int, title: str, detail: str, retry_after: float | None = None) -> None:
        super().__init__(status, title, detail, retry_after)
        self.status = status
        self.title = title
        self.detail = detail
        self.retry_after = retry_after

    def __str__(self) -> str:
        return f"the server answered {self.status}: {self.detail}"


class JobError(ClientError):
    """A job failed, or was cancelled."""

    def __init__(self, job: Job) -> None:
        super().__init__(job)
        self.job = job

    def __str__(self) -> str:
        return f"job {self.job.id}: {self.job.error or self.job.status}"
