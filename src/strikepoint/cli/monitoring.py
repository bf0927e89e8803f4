"""The `monitor` command."""

from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from strikepoint.cli.options import DeviceFile, SignalsFile
from strikepoint.progress import stage


def monitor(
    models: Annotated[list[Path], Argument(metavar="MODEL...", help="Folders made by train, of any tasks.")],
    replay: Annotated[
        str | None, Option(metavar="SOURCE", help="Shots to replay.", show_default="live samples over a WebSocket")
    ] = None,
    shot: Annotated[
        int | None, Option(metavar="NUMBER", help="Replay this shot alone.", show_default="each in turn")
    ] = None,
    speed: Annotated[float, Option(metavar="FACTOR", help="Of the replay, where 1 is real time.")] = 1.0,
    signals: SignalsFile = None,
    device: DeviceFile = None,
    host: Annotated[str, Option(metavar="ADDRESS", help="Where to listen. There is no password.")] = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535, metavar="P", help="0 picks a free one.")] = 8765,
) -> None:
    """Run models live on a page in your browser, on replayed shots or on samples that you send."""
    starting = ExitStack()

    def announce(url: str) -> None:
        starting.close()
        print(f"The monitor is at {url}")
        if replay is None:
            print(f"Send samples to ws{url.removeprefix('http')}samples")
        print("Ctrl-C ends it.", flush=True)

    with starting:
        starting.enter_context(stage("Starting the monitor"))
        from strikepoint.monitor import serving, timing

        tally = serving.monitor(
            models,
            announce=announce,
            host=host,
            port=port,
            replay=replay,
            device=device,
            shot=shot,
            speed=speed,
            signals=signals,
        )
    print(timing.summary(tally), flush=True)
