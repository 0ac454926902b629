"""A training run with a folder of its own, which can be resumed and keeps its best epoch."""

import argparse
import json
import math
import time
from collections.abc import Callable, Sequence
from itertools import count
from pathlib import Path
from typing import Any

import keras
from _files import fingerprint, write_json
from _flags import verbosity

import keras_slstm as ks

WARM_UP = 0.02
# Flags that do not change training, so a resumed run may give them anew.
FREE_FLAGS = ("output", "resume", "skip_test")


class Run(keras.callbacks.Callback):
    """One training run, which sets the learning rate and saves itself after every epoch.

    Its folder holds `model.keras` (the best epoch on dev), `last.keras` and `run.json`.

    Args:
        free_flags: The example's flags that do not change training.
    """

    def __init__(self, parser: argparse.ArgumentParser, free_flags: Sequence[str] = ()):
        super().__init__()
        self.name, self.args = Path(parser.prog).stem, parser.parse_args()
        self.free_flags = {*FREE_FLAGS, *free_flags}
        self.state: dict[str, Any] = {"epoch": 0, "steps": 0, "seconds": 0.0, "best": None}
        if self.args.resume:
            self._load_state(parser)
        elif self.args.output and any(Path(self.args.output).glob("*")):
            parser.error(f"{self.args.output} is not empty: give a new --output, or --resume it")
        keras.utils.set_random_seed(self.args.seed + self.state["epoch"])
        keras.config.set_dtype_policy(self.args.precision)

    def _settings(self) -> dict[str, Any]:
        return {k: v for k, v in vars(self.args).items() if k not in self.free_flags}

    def _load_state(self, parser: argparse.ArgumentParser) -> None:
        self.folder = Path(self.args.resume)
        if self.args.output and Path(self.args.output).resolve() != self.folder.resolve():
            parser.error("a resumed run stays in its folder, so leave out --output")
        if not (self.folder / "run.json").is_file():
            parser.error(f"{self.folder} holds no run.json, so there is nothing to resume")
        self.state = json.loads((self.folder / "run.json").read_text("utf-8"))
        if self.state["example"] != self.name:
            parser.error(f"{self.folder} holds a run of {self.state['example']}.py")
        # A flag that is newer than the run had its default there.
        defaults = {name: parser.get_default(name) for name in self._settings()}
        self.state["settings"] = defaults | self.state["settings"]
        parser.set_defaults(**self.state["settings"])
        self.args = parser.parse_args()
        for name, value in self._settings().items():
            if value != (before := self.state["settings"][name]):
                parser.error(f"{self.folder} was started with {name}={before}, not {value}")

    def start(self, data: Any, new_model: Callable[[], keras.Model], **options: Any) -> keras.Model:
        """The model to train on `data`: the saved one, or a new one compiled with `options`."""
        if self.args.resume and self.state["data"] != fingerprint(data):
            raise ValueError(f"The data have changed since {self.folder} was started.")
        if self.state["epoch"]:
            print(f"Resuming {self.folder} after epoch {self.state['epoch']}")
            return keras.saving.load_model(self.folder / "last.keras")
        model = new_model()
        model.compile(ks.LazyAdam(beta_2=0.99, weight_decay=self.args.weight_decay), **options)
        if not self.args.resume:
            self.folder = self._new_folder()
            self.state |= {"example": self.name, "data": fingerprint(data)}
            self.state["settings"] = self._settings()
            write_json(self.folder / "run.json", self.state)
        print(f"Training {model.count_params():,} weights in {self.folder}")
        return model

    def _new_folder(self) -> Path:
        numbered = (Path("runs", f"{self.name}-{number}") for number in count(1))
        folder = Path(self.args.output or next(path for path in numbered if not path.exists()))
        folder.mkdir(parents=True, exist_ok=bool(self.args.output))
        return folder

    def fit(
        self,
        model: keras.Model,
        train: Any,
        name: str,
        score: Callable[[keras.Model], float],
        best: Callable,
        scale: float = 1,
    ) -> keras.Model:
        """Trains to the end, and returns the epoch whose dev `score` is `best`: `min` or `max`.

        Progress lines show the score divided by `scale`, to match Keras's own metric.
        """
        self.score_name, self.scale = f"dev_{name}", scale
        self.score, self.best, self.steps_in_epoch = score, best, len(train)
        # With --minutes the number of epochs is not known, so each has a call of its own.
        while self.progress() < 1:
            epoch = self.state["epoch"]
            options = {"callbacks": [self], "shuffle": False, "verbose": verbosity()}
            model.fit(train, initial_epoch=epoch, epochs=epoch + 1, **options)
        return keras.saving.load_model(self.folder / "model.keras", compile=False)

    def progress(self) -> float:
        if self.args.minutes and self.state["steps"]:
            return self.state["seconds"] / (60 * self.args.minutes)
        return self.state["steps"] / (self.args.epochs * self.steps_in_epoch)

    def summary(self) -> str:
        state = self.state
        return (
            f"epoch {state['best_epoch']} of {state['epoch']}, {state['seconds'] / 60:.1f} min, "
            f"{self.folder / 'model.keras'}"
        )

    def _count_time(self) -> None:
        self.state["seconds"] = time.monotonic() - self.origin

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.origin = time.monotonic() - self.state["seconds"]

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._count_time()
        progress = self.progress()
        share = max(min(progress / WARM_UP, (1 - progress) / (1 - WARM_UP)), 0.01)
        self.model.optimizer.learning_rate = share * self.args.learning_rate
        self.state["steps"] += 1
        self.model.stop_training = progress >= 1

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        score, before = float(self.score(self.model)), self.state["best"]
        if not math.isfinite(score) or not math.isfinite(logs["loss"]):
            raise ValueError("Training diverged. Try a lower --learning-rate.")
        if before is None or self.best(score, before) == score:
            self._save("model.keras")
            self.state |= {"best": score, "best_epoch": epoch + 1}
        self._save("last.keras")
        self._count_time()
        self.state["epoch"] = epoch + 1
        write_json(self.folder / "run.json", self.state)
        logs |= {self.score_name: score / self.scale, "progress": min(self.progress(), 1.0)}

    def _save(self, name: str) -> None:
        self.model.save(self.folder / "partial.keras")
        (self.folder / "partial.keras").replace(self.folder / name)
