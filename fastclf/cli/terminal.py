"""What the command says on standard error: messages and progress."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def printable(value: object) -> str:
    """Text from the data may hold control characters, which a terminal would obey."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def tell(message: str) -> None:
    print(f"fastclf: {printable(' '.join(map(str.strip, message.splitlines())))}", file=sys.stderr)


def silence_libraries() -> None:
    """Keep standard error for our own lines from now on, except under `python -X dev`.

    When a damaged file makes Polars panic, Rust writes a report straight to descriptor 2, from threads
    that may outlast the run, and Polars 1 raises again from a finalizer. The reader raises its own error.
    """
    if sys.stderr is None or sys.flags.dev_mode:
        return
    sys.stderr = os.fdopen(os.dup(2), "w", 1, sys.stderr.encoding, sys.stderr.errors)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    sys.unraisablehook = lambda _: None


@contextmanager
def progress(action: str, size: int, beside_output: bool = False) -> Iterator[Callable[[float], None]]:
    """Yield a function that counts bytes read, of `size` in each pass. Only a terminal gets a bar."""
    # A bar would draw over rows that are being printed to the same terminal.
    if not sys.stderr.isatty() or (beside_output and sys.stdout.isatty()):
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task, done = bar.add_task(action, total=size), 0.0

        def advance(count: float) -> None:
            nonlocal done
            done += count
            # A byte short, so that the end of a pass does not count as the start of the next.
            passes, within = divmod(max(done - 1, 0), size)
            description = f"{action}, pass {passes + 1:.0f}" if passes else action
            bar.update(task, completed=within, description=description)

        yield advance
