"""Parses the options, runs a command, and reports its result or its failure."""

from __future__ import annotations

import argparse
import io
import os
import shlex
import signal
import sys
from contextlib import contextmanager
from typing import Iterator, Mapping, NoReturn, Sequence

from accel_actions import __version__, commands
from accel_actions.errors import Cancelled, Failure, as_failure
from accel_actions.options import BOOLEAN, Input, input_variable, inputs_of, parse_options
from accel_actions.reporting import Reporter, choose_reporter, print_for_eval, print_json
from accel_actions.results import Result
from accel_actions.system import runner

_TOKENS = ("GITHUB_TOKEN", "GH_TOKEN", "ACTIONS_RUNTIME_TOKEN", "ACTIONS_ID_TOKEN_REQUEST_TOKEN")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        failure = Failure("bad-input", f"{self.prog}: {message}", [f"See {self.prog} --help."])
        failure.exit_status = 2
        raise failure


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if "--" in arguments:
        end = arguments.index("--")
        arguments[end:] = [f"--command={shlex.join(arguments[end + 1 :])}"]
    _prepare_streams()
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    reporter = choose_reporter()
    failure = None
    try:
        with _cancellable():
            result = _run(arguments, reporter)
            reporter.publish(result)
    except (Exception, Cancelled) as error:
        failure = as_failure(error)
        result = Result({**failure.result.outputs, "cause": failure.cause}, failure.result.tables)
        reporter.publish_failure(failure, result)
    if "--json" in arguments:
        print_json(result, reporter.redact(str(failure)) if failure else None)
    elif "--action" not in arguments:
        print_for_eval(result.exports, failure.exit_status if failure else 0)
    return failure.exit_status if failure else 0


@contextmanager
def _cancellable() -> Iterator[None]:
    """Outside the block nothing would catch Cancelled and there is nothing to undo, so a signal just ends us."""

    def cancel(number: int, _frame: object) -> NoReturn:
        raise Cancelled(number)

    numbers = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, name)]
    try:
        for number in numbers:
            signal.signal(number, cancel)
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)


def _prepare_streams() -> None:
    for stream, errors in ((sys.stdout, "surrogateescape"), (sys.stderr, "backslashreplace")):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors=errors)


def _run(arguments: list[str], reporter: Reporter) -> Result:
    if sys.platform == "win32":
        raise Failure("unsupported-platform", "Windows is not supported", remedy="use a Linux runner.")
    # Inputs and tokens leave the environment first, so that no build script or probe inherits them.
    taken = {name: os.environ.pop(name) for name in list(os.environ) if _is_private(name)}
    name = _command_parser().parse_args(arguments[:1]).command
    command = commands.load(name)
    inputs = inputs_of(command.Options)
    flags = vars(_flag_parser(name, inputs).parse_args(_attach_values(arguments[1:], inputs)))
    given = _given_inputs(inputs, flags, taken)
    for key, text in given.items():
        if inputs[key].is_token:
            reporter.mask(text.strip())
        reporter.mask_passwords(text)
    options = parse_options(command.Options, given, local=not runner.on_github())
    if command.NEEDS_RUNNER_FILES:
        reporter.check_writable()
    return command.run(options, reporter)


def _is_private(variable: str) -> bool:
    # INPUT_* is where a node action, and act, put inputs.
    is_token_input = variable.startswith("INPUT_") and variable.endswith("TOKEN")
    return is_token_input or variable.startswith(input_variable("")) or variable in _TOKENS


def _given_inputs(
    inputs: Mapping[str, Input], flags: Mapping[str, list[str]], taken: Mapping[str, str]
) -> dict[str, str]:
    given = {}
    for name, spec in inputs.items():
        if name in flags:
            given[name] = "\n".join(flags[name]) if spec.kind.is_list else flags[name][-1]
            if not spec.may_be_empty and not all(value.strip() for value in flags[name]):
                given[name] = ""
        elif flags["action"] and input_variable(name) in taken:
            given[name] = taken[input_variable(name)]
    tokens = [name for name, spec in inputs.items() if spec.is_token]
    if not any(given.get(name) for name in tokens if not inputs[name].is_hidden):
        # It stands in for the job's token too, and so stays on the workflow's own GitHub.
        given.update(dict.fromkeys(tokens, taken.get("GITHUB_TOKEN") or taken.get("GH_TOKEN", "")))
    return given


def _command_parser() -> _Parser:
    parser = _Parser(
        prog="accel-actions",
        description="Set up, verify and clean CI jobs on ML accelerators.",
        epilog="commands:\n" + "\n".join(f"  {name:19}{summary}" for name, summary in commands.SUMMARIES.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=f"accel-actions {__version__}")
    parser.add_argument("command", choices=list(commands.SUMMARIES), metavar="COMMAND", help="see COMMAND --help")
    return parser


def _flag_parser(command: str, inputs: Mapping[str, Input]) -> _Parser:
    parser = _Parser(
        prog=f"accel-actions {command}",
        usage="%(prog)s [options]",
        description=commands.SUMMARIES[command],
        argument_default=argparse.SUPPRESS,
        allow_abbrev=False,
    )
    for name, spec in inputs.items():
        if spec.is_hidden:
            continue
        default = spec.default if spec.local_default is None else spec.local_default
        text = (spec.help + (f" Default: {default}." if default else "")).replace("%", "%%").replace("`", "")
        if spec.kind is BOOLEAN:
            parser.add_argument(f"--{name}", dest=name, action="append_const", const="true", help=text)
            parser.add_argument(f"--no-{name}", dest=name, action="append_const", const="false")
        else:
            parser.add_argument(f"--{name}", dest=name, action="append", metavar="VALUE", help=text)
    parser.add_argument("--json", action="store_true", help="Print the outputs as one JSON object, on failure too.")
    parser.add_argument("--action", action="store_true", default=False, help=argparse.SUPPRESS)
    return parser


def _attach_values(arguments: list[str], inputs: Mapping[str, Input]) -> list[str]:
    """Turns `--install-args --pre` into `--install-args=--pre`, which argparse would take for two flags."""
    ours = {"--json", "--action", "--help", *(f"--{prefix}{name}" for name in inputs for prefix in ("", "no-"))}
    with_value = {f"--{name}" for name, spec in inputs.items() if spec.kind is not BOOLEAN}
    attached: list[str] = []
    for argument in arguments:
        if attached and attached[-1] in with_value and argument.partition("=")[0] not in ours:
            attached[-1] += f"={argument}"
        else:
            attached.append(argument)
    return attached
