"""Exception types of the satellite."""


class UserError(Exception):
    """An error that needs user action. The message includes the remediation."""


class UnpairedError(UserError):
    """The satellite has no valid credentials, so retrying cannot succeed."""


class RequestRejectedError(ConnectionError):
    """The hub or broker is reachable but rejected the request with the error `code`."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
