"""Mistakes that a user can mend. Each message names the cause and, where there is one, the remedy."""


class OodflowError(Exception):
    """Base of every error that oodflow raises on purpose."""


class InputError(OodflowError):
    """An image, a data set or an argument cannot be used."""


class LimitError(InputError):
    """Input is larger than a stated limit."""


class NotFoundError(OodflowError):
    """No such detector, version or job."""


class ConflictError(OodflowError):
    """The request is well formed, but the state of its target forbids it."""


class UnavailableError(OodflowError):
    """Something that the work needs is missing here: a worker, a backbone's weights, a device."""


class DamagedError(UnavailableError):
    """A stored file cannot be understood. Trying again will not help."""


class StoreError(UnavailableError):
    """The store is full or out of reach. That is no fault of the work in hand."""


class OutOfMemoryError(UnavailableError):
    """The process or its GPU lacks memory. That is no fault of the image in hand."""
