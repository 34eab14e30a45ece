"""The service's own log: readable on a terminal, JSON lines anywhere else."""

import logging
import sys
from contextlib import suppress
from typing import TextIO, cast

import structlog
from structlog.typing import Processor

from tickwell.settings import Settings


class _Stderr:
    """Drops what cannot be written, as a role must outlive its log.

    Ctrl-C on `tickwell serve 2>&1 | tee log` ends the reader first, and runs have yet to drain.
    """

    def write(self, text: str) -> None:
        with suppress(OSError):
            sys.stderr.write(text)

    def flush(self) -> None:
        with suppress(OSError):
            sys.stderr.flush()


def _is_news(record: logging.LogRecord) -> bool:
    """asyncpg abandons a future when a connection is lost as it opens. Its user hears of that."""
    abandoned = str(record.msg).startswith("Future exception was never retrieved")
    return not (abandoned and record.exc_info and isinstance(record.exc_info[1], ConnectionError))


def configure_logging(settings: Settings) -> None:
    stamps: list[Processor] = [
        structlog.processors.add_log_level,
        structlog.processors.TimeStamper(fmt="iso"),
    ]
    # Tracebacks are plain because rich ones print local variables, which may hold secrets.
    render: list[Processor] = (
        [structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)]
        if sys.stderr.isatty()
        else [structlog.processors.format_exc_info, structlog.processors.JSONRenderer()]
    )
    structlog.configure(
        processors=[*stamps, *render],
        wrapper_class=structlog.make_filtering_bound_logger(settings.log_level),
        logger_factory=structlog.WriteLoggerFactory(cast(TextIO, _Stderr())),
    )

    # Below a warning, libraries log URLs, and those may hold credentials.
    handler = logging.StreamHandler()
    handler.addFilter(_is_news)
    handler.setFormatter(
        structlog.stdlib.ProcessorFormatter(
            foreign_pre_chain=stamps,
            processors=[structlog.stdlib.ProcessorFormatter.remove_processors_meta, *render],
        )
    )
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
