"""Prints, as JSON, what the checkout in the working directory declares: commands and settings.

It runs in a process of its own, so that it can import any version.
"""

import json
import sys
import tomllib
from pathlib import Path

import msgspec
import typer.main


def word(name, required):
    return name if required else f"{name}="


def commands(name, command):
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    options = [each for each in command.params if each.param_type_name == "option"]
    words = [word(each.name + "..." * (each.nargs < 0), each.required) for each in arguments]
    flags = [word(max(each.opts, key=len), each.required) for each in options]
    yield f"command {name}", " ".join([*words, "*", *flags])
    for option in options:
        for flag in (*option.opts, *option.secondary_opts):
            yield f"flag {name} {flag}", "switch" if option.is_flag else "value"
            if option.multiple:
                yield f"repeatable {name} {flag}", ""
            if option.envvar:
                yield f"variable {name} {flag}", option.envvar
    for child, subcommand in getattr(command, "commands", {}).items():
        yield from commands(f"{name} {child}", subcommand)


def tables(name, kind):
    match kind:
        case msgspec.inspect.StructType(fields=keys):
            yield f"table {name}", " ".join(["*", *(word(k.encode_name, k.required) for k in keys)])
            for key in keys:
                yield from tables(f"{name}.{key.encode_name}", key.type)
        case msgspec.inspect.UnionType(types=kinds):
            for each in kinds:
                yield from tables(name, each)
        case (
            msgspec.inspect.CollectionType(item_type=inner)
            | msgspec.inspect.DictType(value_type=inner)
        ):
            yield from tables(name, inner)


def settings():
    import estimators
    import qos
    from agentd.config import Config
    from allocator.service.settings import ServiceSettings

    files = {"sublet.toml": Config, "allocator.toml": ServiceSettings}
    for section, package in {"estimator": estimators, "qos": qos}.items():
        for kind, policy in package.BUILT_IN.items():
            files[f"sublet.toml.{section}({kind})"] = policy.Settings
    for name, record in files.items():
        yield from tables(name, msgspec.inspect.type_info(record))


def listing():
    from agentd import cli

    scripts = tomllib.loads(Path("pyproject.toml").read_text())["project"]["scripts"]
    yield from ((f"script {name}", target) for name, target in scripts.items())
    yield from commands("sublet", typer.main.get_command(cli.application()))
    yield from settings()


if __name__ == "__main__":
    sys.path[0] = str(Path.cwd())
    print(json.dumps(dict(listing())))
