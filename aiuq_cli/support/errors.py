"""The failures that a user can expect. Each carries its exit status, and a message with cause and remedy."""


class AiuqError(Exception):
    """A failure that is reported as one short message."""

    exit_status = 1


class UsageError(AiuqError):
    """A wrong option or config."""

    exit_status = 2


class InputError(AiuqError):
    """An input that cannot be read or used."""

    exit_status = 3


class FitError(AiuqError):
    """A readable input that gives no trustworthy answer."""

    exit_status = 4


class BatchError(AiuqError):
    """A batch that finished with some failures."""

    exit_status = 5
