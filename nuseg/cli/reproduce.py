"""`nuseg reproduce`."""

import os

import typer


def reproduce(context: typer.Context) -> None:
    """Run the whole benchmark in this folder. Every argument is passed to Snakemake.

    For example: nuseg reproduce --cores all --config recipe=demo

    A config.yaml or baselines/ in this folder is used. Add a target, such as table1, for one part.
    """
    from nuseg.commands.reproduction import snakemake_command

    # Replacing this process hands Snakemake every signal, so that it can cancel its jobs.
    command = snakemake_command(*context.args)
    os.execv(command[0], command)
