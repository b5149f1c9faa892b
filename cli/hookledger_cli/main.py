"""The `hookledger` command. Each command imports what it needs, so that `--help` is quick."""

import os
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

app = typer.Typer(
    help="Sends webhooks, retries them, and keeps an immutable record of every attempt.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

DataDir = Annotated[
    Path | None,
    typer.Option(
        envvar="HOOKLEDGER_DATA_DIR",
        help="Where the data, secrets and logs are kept.",
        show_default="~/.local/share/hookledger",
    ),
]
Port = Annotated[
    int, typer.Option(envvar="HOOKLEDGER_PORT", min=1, max=65535, help="Port for the API.")
]


@app.command()
def up(
    data_dir: DataDir = None,
    host: Annotated[
        str, typer.Option(envvar="HOOKLEDGER_HOST", help="Address for the API.")
    ] = "127.0.0.1",
    port: Port = 8071,
    kafka_port: Annotated[
        int,
        typer.Option(
            envvar="HOOKLEDGER_KAFKA_PORT", min=1, max=65535, help="Loopback port for Kafka."
        ),
    ] = 9092,
    allow_network: Annotated[
        list[str] | None,
        typer.Option(
            envvar="HOOKLEDGER_ALLOW_NETWORK",
            metavar="CIDR",
            help="A private network that deliveries may reach, such as 127.0.0.0/8. Repeatable.",
        ),
    ] = None,
) -> None:
    """Run Kafka, MongoDB and the four services, behind one port."""
    from hookledger_cli.datadir import default_data_dir
    from hookledger_cli.up import up

    up(data_dir or default_data_dir(), host, port, kafka_port, allow_network or ())


@app.command()
def demo(
    once: Annotated[
        bool,
        typer.Option(
            "--once",
            envvar="HOOKLEDGER_ONCE",
            help="Check what arrived against the ledger, and exit.",
        ),
    ] = False,
    data_dir: Annotated[
        Path | None,
        typer.Option(
            envvar="HOOKLEDGER_DEMO_DATA_DIR",
            help="Where the demo's data is kept, apart from that of up.",
            show_default="~/.local/share/hookledger-demo",
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(
            envvar="HOOKLEDGER_PORT",
            min=1,
            max=65535,
            help="Port for the API.",
            show_default="8071, or a free one",
        ),
    ] = None,
) -> None:
    """Run everything with a sample app, and show webhooks being delivered and retried."""
    from hookledger_cli.datadir import default_data_dir
    from hookledger_cli.demo import demo

    if not demo(data_dir or default_data_dir("hookledger-demo"), port, once=once):
        raise typer.Exit(1)


@app.command()
def rebuild(
    data_dir: DataDir = None,
    yes: Annotated[
        bool, typer.Option("--yes", envvar="HOOKLEDGER_YES", help="Do not ask.")
    ] = False,
) -> None:
    """With the services stopped: empty MongoDB and fill it again from Kafka."""
    from hookledger_cli.maintenance import maintain
    from hookledger_cli.rebuild import rebuild

    if not yes:
        typer.confirm("Empty Hookledger's MongoDB collections and fill them again?", abort=True)
    raise typer.Exit(maintain(rebuild, data_dir))


@app.command()
def verify(data_dir: DataDir = None) -> None:
    """Compare MongoDB with Kafka. Names each row that differs, and then exits with 1."""
    from hookledger_cli.maintenance import maintain
    from hookledger_cli.verify import verify

    raise typer.Exit(maintain(verify, data_dir))


@app.command()
def serve(
    name: Annotated[
        Literal["ingest", "dispatcher", "retry-scheduler", "query"],
        typer.Argument(help="The service to run."),
    ],
    with_reads: Annotated[
        bool,
        typer.Option(
            "--with-reads", envvar="HOOKLEDGER_WITH_READS", help="Ingest answers reads as well."
        ),
    ] = False,
) -> None:
    """Run one service, configured by HOOKLEDGER_* variables."""
    from hookledger_cli.serve import serve

    serve(name, with_reads)


def main() -> None:
    try:
        app(prog_name="hookledger")
    except Exception as error:
        from hookledger_common.settings import StartupError

        if not isinstance(error, StartupError):
            raise
        # The supervisor reads this status, and repeats the last line of output.
        print(" ".join(str(error).splitlines()), file=sys.stderr)
        sys.exit(os.EX_CONFIG)
