"""Prints sublet(1), made from the commands' own help."""

import typer.main

from agentd.cli import application

HEAD = r""".TH SUBLET 1
.SH NAME
sublet \- lend the CPU and memory that services reserve but do not use
.SH SYNOPSIS
.B sublet
.I COMMAND
.RI [ OPTIONS ]
.SH COMMANDS"""
TAIL = r""".SH EXIT STATUS
0 for success, 1 for a failure, and 2 for bad usage or a bad configuration.
.SH FILES
.TP
.I /etc/sublet/sublet.toml
The configuration.
.TP
.I /var/lib/sublet
The history, the events and the ledger of jobs.
.TP
.I /usr/share/doc/sublet
The manual."""


def text(words):
    return r"\&" + " ".join(words.split()).replace("\\", r"\e").replace("-", r"\-")


def describe(command, context):
    if members := getattr(command, "commands", None):
        for name, member in members.items():
            describe(member, member.context_class(member, parent=context, info_name=name))
        return
    usage = " ".join([context.command_path, *command.collect_usage_pieces(context)])
    print(".SS", text(usage))
    print(text(command.help))
    for parameter in command.params:
        if record := parameter.get_help_record(context):
            print(f".TP\n.B {text(record[0])}\n{text(record[1])}")


if __name__ == "__main__":
    sublet = typer.main.get_command(application())
    print(HEAD)
    describe(sublet, sublet.context_class(sublet, info_name="sublet"))
    print(TAIL)
