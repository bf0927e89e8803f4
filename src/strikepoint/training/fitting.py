"""Running a `Learner` on whatever hardware there is, with progress and a checkpoint to resume from."""

import signal
import time
from pathlib import Path
from typing import Any

import lightning
import torch
from lightning.pytorch.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]
from rich.progress import Progress, TextColumn

from strikepoint.errors import InputError, notices
from strikepoint.progress import progress_bar
from strikepoint.training.learner import Learner
from strikepoint.training.quiet import quietly

CHECKPOINT_SECONDS = 5.0
_MOST_TIME_SAVING = 0.02


class _Checkpoints(lightning.Callback):
    def __init__(self, path: Path) -> None:
        self.path = path
        self.next_due = time.monotonic() + CHECKPOINT_SECONDS

    def on_train_batch_start(self, trainer: lightning.Trainer, *_: Any) -> None:
        if (started := time.monotonic()) >= self.next_due:
            unfinished = self.path.with_suffix(".partial")
            trainer.save_checkpoint(unfinished, weights_only=False)
            unfinished.replace(self.path)
            self.next_due = started + max(CHECKPOINT_SECONDS, (time.monotonic() - started) / _MOST_TIME_SAVING)


class _Bar(lightning.Callback):
    def __init__(self, bar: Progress, learner: Learner) -> None:
        self.bar, self.learner = bar, learner
        self.task = bar.add_task("Training", total=1, state="")

    def on_train_batch_end(self, *_: Any) -> None:
        learner = self.learner
        minutes, seconds = divmod(round(learner.budget.seconds_left(learner.steps_done)), 60)
        state = f"{minutes}:{seconds:02} left, step {learner.steps_done}"
        if learner.recipe.progressive:
            state += f", stage {learner.recipe.stage(learner.progress)}"
        if learner.best_weights:
            state += f", validation MSE {learner.best_score.mse:.3g}"
        self.bar.update(self.task, completed=learner.progress, state=state)


def fit(learner: Learner, checkpoint: Path) -> None:
    """Train, going on from `checkpoint` if it exists, and leave the best weights in the network."""
    if resuming := checkpoint.exists():
        notices.warning("Resuming the interrupted training in %s", checkpoint.parent)
    on_interrupt = signal.getsignal(signal.SIGINT)
    on_gpu = torch.cuda.is_available()
    with quietly("lightning.pytorch", "lightning.fabric"), progress_bar(TextColumn("{task.fields[state]}")) as bar:
        trainer = lightning.Trainer(
            accelerator="cuda" if on_gpu else "cpu",
            devices=1,
            # One process, even inside a cluster's job, whose settings Lightning would otherwise act on.
            plugins=[LightningEnvironment()],
            deterministic="warn" if on_gpu else None,
            max_epochs=-1,
            gradient_clip_val=learner.recipe.gradient_clip,
            callbacks=[_Checkpoints(checkpoint), _Bar(bar, learner)],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        try:
            trainer.fit(learner, ckpt_path=checkpoint if resuming else None, weights_only=True)
        except SystemExit as error:
            # Lightning answers Ctrl-C by ending the process, which would also end a notebook's.
            if not isinstance(stopped := error.__context__, KeyboardInterrupt):
                raise
            signal.signal(signal.SIGINT, on_interrupt)
            notices.warning("Interrupted. The same command goes on from the last checkpoint.")
            raise stopped from None
    if not learner.best_weights:
        raise InputError("training diverged: no validation loss was finite. Lower it with --set learning_rate=...")
    learner.network.load_state_dict(learner.best_weights)
    learner.network.to("cuda" if on_gpu else "cpu")
