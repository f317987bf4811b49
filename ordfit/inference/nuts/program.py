"""The compiled Stan program: built once for each source, toolchain and processor."""

import hashlib
import logging
import platform
import shutil
import subprocess
import time
from concurrent.futures import Future, wait
from contextlib import suppress
from functools import cache as once
from pathlib import Path
from threading import Thread

from filelock import FileLock

from ordfit.inference.nuts.source import program_text
from ordfit.inference.run import Run
from ordfit.local.errors import StartError
from ordfit.local.processes import Child, Command
from ordfit.local.toolchain import Toolchain, ensure_toolchain

log = logging.getLogger(__name__)

REPORT_SECONDS = 15
_STOP_CHECK_SECONDS = 0.1
NATIVE = "-march=native" if platform.machine() == "x86_64" else "-mcpu=native"
# x86-64-v3 means AVX2, which Polars needs as well.
PORTABLE = "-march=x86-64-v3" if platform.machine() == "x86_64" else "-march=armv8-a"
STANC_FLAGS = "--O1"  # keeps vectors as structs of arrays
# Link-time optimisation spreads the compile over all cores. The scheduling pass is slow, and gains nothing.
GCC_FLAGS = "-flto=auto -fno-schedule-insns2" if platform.system() == "Linux" else ""


def ensure_program(cache: Path, portable: bool = False) -> Path:
    """The executable. Of several callers, one compiles it and the others wait."""
    program = program_path(cache, portable)
    if not program.exists():
        program.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(program.with_suffix(".lock")):
            if not program.exists():
                _compile(ensure_toolchain(cache), program, portable)
    return program


def await_program(run: Run) -> Path:
    """`ensure_program` for a job, which can be stopped while the compiler works on for the next one."""
    # Without this directory the toolchain may be missing too, and asking for the path would install it.
    if (run.cache / "programs").exists() and (program := program_path(run.cache)).exists():
        return program
    run.report("compiling", 0.0)
    outcome: Future[Path] = Future()

    def build() -> None:
        try:
            outcome.set_result(ensure_program(run.cache))
        except Exception as error:
            outcome.set_exception(error)

    Thread(target=build, name="compiler", daemon=True).start()
    while not wait([outcome], timeout=_STOP_CHECK_SECONDS).done:
        run.check()
    return outcome.result()


def program_path(cache: Path, portable: bool = False) -> Path:
    """Where the executable is, or will be.

    A portable one serves every processor. Without it, machines that share a cache each get their own.
    """
    toolchain = ensure_toolchain(cache)

    def path(*build: str) -> Path:
        key = "\0".join([program_text(), str(toolchain.cmdstan), *build])
        return cache.absolute() / "programs" / f"ordinal-{hashlib.sha256(key.encode()).hexdigest()[:16]}"

    shared = path(*_make_variables(portable=True))
    if portable or shared.exists():
        return shared
    processor = _processor(toolchain.environment["CXX"], toolchain.environment["PATH"])
    return path(*_make_variables(portable=False), processor)


def _make_variables(portable: bool) -> tuple[str, ...]:
    target = PORTABLE if portable else f"{NATIVE} -mtune=native"
    return (
        f"STANCFLAGS={STANC_FLAGS}",
        f"CXXFLAGS_OPTIM={target} -fno-math-errno -fno-stack-protector -g0 -w {GCC_FLAGS}",
        "STAN_NO_RANGE_CHECKS=true",
    )


@once
def _processor(compiler: str, path: str) -> str:
    """The compiler's predefined macros, which name every instruction set that it would use here."""
    command = [compiler, NATIVE, "-dM", "-E", "-x", "c++", "-"]
    macros = subprocess.run(command, input="", env={"PATH": path}, capture_output=True, text=True, check=True)
    return "\n".join(sorted(macros.stdout.splitlines()))


def _compile(toolchain: Toolchain, program: Path, portable: bool) -> None:
    target = "any processor" if portable else "this processor"
    log.info("Compiling the Stan program for %s (first use only, about two minutes)", target)
    started = time.monotonic()
    build = program.with_suffix(".build")
    shutil.rmtree(build, ignore_errors=True)
    build.mkdir()
    (build / "ordinal.stan").write_text(program_text(), encoding="utf-8")
    # CmdStan's own main.o is built for a generic processor, and Eigen aborts if the two are mixed.
    main = shutil.copy(toolchain.cmdstan / "src" / "cmdstan" / "main.cpp", build)
    make = Child(
        Command(
            "The Stan compiler",
            ["make", "-j2", *_make_variables(portable), f"CMDSTAN_MAIN={main}", build / "ordinal"],
            {**toolchain.environment, "TMPDIR": str(build), "MAKEFLAGS": ""},
            directory=toolchain.cmdstan,
            log=build / "make.log",
        )
    )
    try:
        while make.alive:
            with suppress(subprocess.TimeoutExpired):
                make.process.wait(REPORT_SECONDS)
                break
            log.info(
                "Still compiling (%.0f s). Jobs with method ml run meanwhile", time.monotonic() - started
            )
        if make.process.returncode:
            raise StartError(make.exit_report())
    finally:
        make.stop()
    (build / "ordinal").replace(program)  # only a whole executable ever has this name
    shutil.rmtree(build)
    log.info("Compiled the Stan program in %.0f s", time.monotonic() - started)
