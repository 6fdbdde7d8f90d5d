"""A/B slot selection. Each state change is one atomic rename, so it is safe against power loss."""

# MicroPython has no pathlib.
# ruff: noqa: PTH104, PTH123
import json
import os

RECORD = "/slots.json"
TRIAL_BOOTS = 3  # so that one empty battery does not roll back a working version
STRIKES = 5  # consecutive crashes or hangs of a confirmed version before it is rolled back
REASON_CHARS = 200  # the hub's limit on `failed.reason`


def read(path: str) -> dict:
    try:
        with open(path) as file:
            return json.load(file)
    except OSError:
        return {}


def write(path: str, value: dict) -> None:
    with open(path + ".new", "w") as file:
        file.write(json.dumps(value))
    os.rename(path + ".new", path)


class Slots:
    """Boot state. `current`, `previous` and `trial` each hold `folder`, `version`, `sequence`, `rollout`."""

    def __init__(self) -> None:
        self.record = read(RECORD)

    @property
    def on_trial(self) -> bool:
        return bool(self.record["trial"] and self.record["boots"])

    @property
    def running(self) -> dict:
        return self.record["trial" if self.on_trial else "current"]

    def choose(self, hung: bool) -> None:
        if hung:
            self.fault("it hung")
        if self.record["trial"] and self.record["boots"] >= TRIAL_BOOTS:
            self.fault(f"it was not confirmed in {TRIAL_BOOTS} boots")
        if self.record["trial"] and not self._try(boots=self.record["boots"] + 1):
            self.record["trial"] = None  # without a persisted boot count, the trial would never end

    def fault(self, reason: str) -> None:
        """Record a crash, hang or trial timeout of the running version, and roll back if necessary."""
        record = self.record
        failed = {"rollout": self.running["rollout"], "reason": reason[:REASON_CHARS]}
        if self.on_trial:
            self._try(trial=None, failed=failed)
        elif record["previous"] and record["strikes"] + 1 >= STRIKES:
            # `floor` is unchanged, so older releases stay rejected.
            self._try(current=record["previous"], previous=None, strikes=0, failed=failed)
        elif record["previous"]:
            self._try(strikes=record["strikes"] + 1)

    def confirm(self) -> None:
        """Mark the running version as working. Call after a successful check-in."""
        if self.on_trial:
            new, old = self.record["trial"], self.record["current"]
            self._save(current=new, previous=old, trial=None, strikes=0, floor=new["sequence"])
        elif self.record["strikes"]:
            self._save(strikes=0)

    def spare(self) -> str:
        """Free the inactive slot and return its directory."""
        self._save(previous=None, trial=None)
        return "/b" if self.record["current"]["folder"] == "/a" else "/a"

    def stage(self, version: dict) -> None:
        self._save(trial=version, boots=0, failed=None)

    def refuse(self, rollout: str, reason: str) -> None:
        self._try(failed={"rollout": rollout, "reason": reason[:REASON_CHARS]})

    def _save(self, **changes) -> None:
        changed = self.record.copy()
        changed.update(changes)
        write(RECORD, changed)
        self.record = changed

    def _try(self, **changes) -> bool:
        """Like `_save`, but a write error must not stop the boot: keep `changes` in memory only."""
        try:
            self._save(**changes)
        except OSError:
            self.record.update(changes)
            return False
        return True
