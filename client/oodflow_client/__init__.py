"""A client for an oodflow server. It needs httpx and nothing else. The names in `__all__` are its public interface."""

from oodflow_client.answers import DetectorInfo, Drift, Job, Page, PastResult, Result, Results
from oodflow_client.clients import AsyncClient, Client
from oodflow_client.errors import ClientError, JobError, ProblemError, UnreachableError

__all__ = [
    "AsyncClient",
    "Client",
    "ClientError",
    "DetectorInfo",
    "Drift",
    "Job",
    "JobError",
    "Page",
    "PastResult",
    "ProblemError",
    "Result",
    "Results",
    "UnreachableError",
]
