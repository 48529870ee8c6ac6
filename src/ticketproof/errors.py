"""The one exception that users see."""


class TicketproofError(Exception):
    """A problem that the user can fix. Its message is shown alone, with no traceback."""


def describe(error: BaseException) -> str:
    return str(error) if isinstance(error, TicketproofError) else f"{type(error).__name__}: {error}"
