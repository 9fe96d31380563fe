"""Running functions in turns, so that what they all need next can be done once.

Each has a thread, only to keep its place: one runs at a time, in a fixed order, as generators would.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar, copy_context
from dataclasses import dataclass
from queue import SimpleQueue
from threading import Thread
from typing import Generic, TypeVar, cast

from fastclf.blas import serial_blas

Question = TypeVar("Question")
Answer = TypeVar("Answer")
Result = TypeVar("Result")


@dataclass(frozen=True)
class _Ended:
    result: object = None
    error: BaseException | None = None


class _Paused:
    """A task that runs only inside `send`."""

    def __init__(self, task: Callable[[], object]) -> None:
        self._to_task, self._from_task = SimpleQueue[object](), SimpleQueue[object]()
        Thread(target=copy_context().run, args=(self._run, task), name="fastclf", daemon=True).start()

    def _run(self, task: Callable[[], object]) -> None:
        _current.set(self)
        try:
            self._wait()
            with serial_blas:
                ended = _Ended(task())
        except BaseException as error:
            ended = _Ended(error=error)
        self._from_task.put(ended)

    def _wait(self) -> object:
        if isinstance(answer := self._to_task.get(), _Ended):
            raise GeneratorExit
        return answer

    def ask(self, question: object) -> object:
        self._from_task.put(question)
        return self._wait()

    def send(self, answer: object) -> object:
        """Gives the task's next question, or how it ended."""
        self._to_task.put(answer)
        return self._from_task.get()

    def close(self) -> None:
        self._to_task.put(_Ended())


_current = ContextVar[_Paused | None]("current_task", default=None)


class Lockstep(Generic[Question, Answer]):
    """`serve` answers the questions of all running tasks at once, on the caller's thread."""

    def __init__(self, serve: Callable[[list[Question]], Sequence[Answer]]) -> None:
        self._serve = serve

    def ask(self, question: Question) -> Answer:
        task = _current.get()
        return cast(Answer, task.ask(question)) if task else self._serve([question])[0]

    def run(self, tasks: Sequence[Callable[[], Result]], width: int) -> list[Result]:
        """At most `width` have begun and not ended. The first error ends them all."""
        if min(width, len(tasks)) < 2:
            return [task() for task in tasks]
        waiting, running = list(enumerate(tasks))[::-1], dict[int, _Paused]()
        questions, results = dict[int, Question](), dict[int, Result]()

        def resume(index: int, answer: Answer | None) -> None:
            reply = running[index].send(answer)
            if not isinstance(reply, _Ended):
                questions[index] = cast(Question, reply)
                return
            del running[index]
            if reply.error:
                raise reply.error
            results[index] = cast(Result, reply.result)

        try:
            while waiting or running:
                while waiting and len(running) < width:
                    index, task = waiting.pop()
                    running[index] = _Paused(task)
                    resume(index, None)
                if asking := list(questions):
                    answers = self._serve([questions.pop(index) for index in asking])
                    for index, answer in zip(asking, answers, strict=True):
                        resume(index, answer)
        finally:
            for paused in running.values():
                paused.close()
        return [results[index] for index in range(len(tasks))]
