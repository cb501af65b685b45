"""Sees the tasks of a folder through: claims the outputs, hands out the work, keeps receipts."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path

from wavekiln.cli.batch.cluster import connected, on_cluster
from wavekiln.cli.batch.ledger import HIDDEN_FOLDER, open_ledger
from wavekiln.cli.batch.planning import Task
from wavekiln.cli.batch.threads import on_threads
from wavekiln.cli.batch.work import Job, Order
from wavekiln.cli.file_runs import Outcome
from wavekiln.cli.model_flags import ModelFlags
from wavekiln.cli.progress import progress_bar
from wavekiln.cli.sound_flags import SoundFlags
from wavekiln.cli.text import complain, warn
from wavekiln.errors import InputError
from wavekiln.files import remove_leftovers
from wavekiln.toolchain.build import usable_cores


@dataclass(frozen=True)
class Batch:
    tasks: Sequence[Task]
    folder: Path
    flags: ModelFlags
    sound: SoundFlags
    is_forced: bool
    clip: bool

    def run(self, jobs: int | None, scheduler: str | None) -> list[Outcome]:
        """In the order of the tasks. Failures and warnings are printed as they come, each once."""
        outcomes: dict[int, Outcome] = {}
        destinations = [task.destination for task in self.tasks]
        told: set[str] = set()
        with ExitStack() as stack:
            client = stack.enter_context(connected(scheduler)) if scheduler is not None else None
            if not (self.folder / HIDDEN_FOLDER).exists():
                self._orders(lambda path: None)  # a refusal should leave no trace
            ledger = stack.enter_context(open_ledger(self.folder))
            orders = self._orders(ledger.find)
            ledger.claim(destinations)
            stack.callback(remove_leftovers, destinations)  # of a killed run or worker
            job = Job(ledger.marker, self.flags, self.sound, self.clip)
            bar = stack.enter_context(progress_bar())

            def show(under_way: float = 0) -> None:
                done, total = len(outcomes), len(orders)
                bar(f"{done:,} of {total:,} files", (done + under_way) / total)

            show()
            results = (
                on_cluster(job, orders, client)
                if client
                else on_threads(job, orders, jobs or usable_cores(), show)
            )
            for place, outcome in stack.enter_context(closing(results)):
                outcomes[place] = outcome
                if outcome.receipt:
                    ledger.note(destinations[place], outcome.receipt)
                _tell_once(told, warn, outcome.warnings)
                _tell_once(told, complain, [outcome.error] if outcome.error else [])
                show()
        return [outcomes[place] for place in range(len(orders))]

    def _orders(self, find_receipt: Callable[[Path], str | None]) -> list[Order]:
        if self.is_forced:
            return [Order(task, None) for task in self.tasks]
        orders = [Order(task, find_receipt(task.destination)) for task in self.tasks]
        unknown = (x.task.destination for x in orders if x.earlier_receipt is None)
        if foreign := [path for path in unknown if path.exists()]:
            more = f" and {len(foreign) - 1:,} more" * (len(foreign) > 1)
            raise InputError(
                f"this would replace {foreign[0]}{more}, which no run into {self.folder} made; "
                "choose another folder, or give --force"
            )
        return orders


def _tell_once(told: set[str], tell: Callable[[str], None], messages: Sequence[str]) -> None:
    for message in messages:
        if message not in told:
            told.add(message)
            tell(message)
