"""Reminders that an application schedules, moves and drops by its own key.

    python examples/reminders.py http://127.0.0.1:8000/

The job's name is made from the booking's id, so the application stores nothing of Tickwell's,
and each of its calls is safe to repeat.
"""

import argparse
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from tickwell.client import Client, Job, NotFound, TickwellError


def remind(client: Client, booking: int, at: datetime, url: str) -> Job:
    """Schedule the booking's reminder, or move it if there is one."""
    return client.jobs.put(f"reminder-{booking}", run_at=at, target=url, args={"booking": booking})


def drop(client: Client, booking: int) -> None:
    """Once this has returned, the reminder does not start."""
    with suppress(NotFound):
        client.jobs.delete(f"reminder-{booking}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Schedule, move and drop reminders.")
    parser.add_argument("url", help="where reminders are sent")
    url = parser.parse_args().url
    now = datetime.now(UTC)
    with Client() as client:
        for booking in (1, 2):
            job = remind(client, booking, now + timedelta(days=1), url)
            print(f"Booking {booking} is made: its reminder is due at {job.run_at}")
        job = remind(client, 1, now + timedelta(seconds=2), url)
        print(f"Booking 1 is moved: its reminder is due at {job.run_at}")
        drop(client, 2)
        print("Booking 2 is cancelled: its reminder is dropped")


if __name__ == "__main__":
    try:
        main()
    except TickwellError as error:
        raise SystemExit(f"Error: {error}") from None
