"""Each loss term's curve, for TensorBoard, written while training runs."""

import shutil
import time
from pathlib import Path

from tensorboardX.event_file_writer import EventsWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.proto.summary_pb2 import Summary

from nuseg.training.history import History


class TensorBoardLog:
    """Starts afresh, so that the steps which a killed attempt lost are not drawn twice."""

    def __init__(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        self._writer = EventsWriter(str(folder / "events"))
        self._written = 0

    def catch_up(self, history: History) -> None:
        for row in history.rows[self._written :]:
            self._written += 1
            values = [Summary.Value(tag=name, simple_value=value) for name, value in row.items()]
            event = Event(wall_time=time.time(), step=self._written, summary=Summary(value=values))
            self._writer.write_event(event)
        self._writer.flush()

    def close(self) -> None:
        self._writer.close()
