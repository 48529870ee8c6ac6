"""The one exception that users see."""


class TicketproofError(Exception):
    """A problem that the user can fix. Its message is shown alone, with no traceback."""
