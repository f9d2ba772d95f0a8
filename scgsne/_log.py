"""Messages and progress bars, at scanpy's verbosity. scanpy is imported late, since it loads matplotlib."""


def info(message: str) -> None:
    from scanpy import logging

    logging.info(message)


def shows_progress() -> bool:
    """True unless the user asked for errors only."""
    from scanpy import settings

    return settings.verbosity > 0
