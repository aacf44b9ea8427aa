"""Generates the benchmark's programs: stencil sweeps and reductions, as in a hydrodynamics code."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial

# Follows a number, which an edit makes longer.
EDIT_MARK = r" (/\* edit \*/|! edit)"
MAIN = "int main() { return 0 /* edit */; }\n"

PRELUDE = """\
#pragma once
#if defined(__CUDA__) || defined(__HIP__)
#define DEVICE __attribute__((device))
#define KERNEL __attribute__((global))
struct dim3 { unsigned x, y, z; constexpr dim3(unsigned x = 1) : x(x), y(1), z(1) {} };
extern "C" int cudaLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);
extern "C" int cudaConfigureCall(dim3, dim3, unsigned long = 0, void * = 0);
#ifdef __HIP__
#define THREAD (__builtin_amdgcn_workgroup_id_x() * 256 + __builtin_amdgcn_workitem_id_x())
#else
#define THREAD (__nvvm_read_ptx_sreg_ctaid_x() * 256 + __nvvm_read_ptx_sreg_tid_x())
#endif
#else
#define DEVICE
#endif
#pragma omp begin declare target
DEVICE double limiter(double a, double b);
DEVICE double library(double x, int depth);
#pragma omp end declare target
"""


@dataclass(frozen=True)
class Shape:
    """How a program's kernels are spread, and what they share."""

    files: int
    kernels_per_file: int
    terms: int = 12
    library_functions: int = 0


@dataclass
class Program:
    """Sources by name. The first has no device code; both it and `edited` hold the edit mark."""

    files: dict[str, str]
    edited: str
    archived: list[str] = field(default_factory=list)

    @property
    def sources(self) -> list[str]:
        return [name for name in self.files if not name.endswith(".h")]


def object_of(source: str) -> str:
    return source.rsplit(".", 1)[0] + ".o"


def _formula(rng: random.Random, terms: int, shape: Shape, is_edited: bool) -> str:
    def sample() -> str:
        return f"{rng.choice('abc')}[(j + {rng.randint(-2, 2)}) * n + i + {rng.randint(-2, 2)}]"

    scale = "0.25 /* edit */" if is_edited else "0.5"
    lines = [f"double v = {scale} * {sample()};"]
    for _ in range(terms):
        weight = round(rng.uniform(0.1, 2), 3)
        choices = [
            f"v += {weight} * ({sample()} - {sample()});",
            f"v = v > {sample()} ? v / ({weight} + {sample()}) : v * {weight};",
            f"v += limiter({sample()}, {weight} * v);",
        ]
        lines.append(rng.choices(choices, [3, 2, 1])[0])
    if shape.library_functions:
        lines.append("v = library(v, n);")
    return "\n      ".join(lines)


def _openmp_kernel(name: str, formula: str, reduces: bool) -> str:
    clause, store = ("reduction(+ : sum)", "sum += v") if reduces else ("", "d[j * n + i] = v")
    return f"""
double {name}(const double *a, const double *b, const double *c, double *d, int n) {{
  double sum = 0;
#pragma omp target teams distribute parallel for collapse(2) {clause}
  for (int j = 2; j < n - 2; j++)
    for (int i = 2; i < n - 2; i++) {{
      {formula}
      {store};
    }}
  return sum;
}}
"""


def _native_kernel(name: str, formula: str) -> str:
    return f"""
KERNEL void {name}(const double *a, const double *b, const double *c, double *d, int n) {{
  int i = THREAD + 2;
  for (int j = 2; j < n - 2; j++) {{
      {formula}
      d[j * n + i] = v;
  }}
}}
"""


def _library(rng: random.Random, functions: int) -> str:
    text = """#include "program.h"
#pragma omp begin declare target
DEVICE double limiter(double a, double b) { return a * b <= 0 ? 0 : a < b ? a : b; }
"""
    for number in range(functions):
        steps = "".join(
            f"    x = x > {rng.random():.3f} ? x / (i + {rng.random():.3f}) : x * x + {step};\n"
            for step in range(10)
        )
        text += f"""__attribute__((noinline)) DEVICE static double part{number}(double x, int depth) {{
  for (int i = 0; i < depth; i++) {{
{steps}  }}
  return x;
}}
"""
    calls = "".join(f"  x = part{number}(x, depth);\n" for number in range(functions))
    return f"""{text}__attribute__((noinline)) DEVICE double library(double x, int depth) {{
{calls}  return x;
}}
#pragma omp end declare target
"""


def _sweeps(shape: Shape, language: str, rng: random.Random, scale: float) -> Program:
    shape = replace(shape, files=max(1, round(shape.files * scale)))
    if language == "fortran":
        return _fortran(shape, rng)
    library = _library(rng, shape.library_functions)
    sources = {"main.cpp": MAIN, "program.h": PRELUDE}
    for file in range(shape.files):
        text = '#include "program.h"\n'
        for kernel in range(shape.kernels_per_file):
            name = f"sweep_{file}_{kernel}"
            terms = rng.randint(shape.terms * 2 // 3, shape.terms * 4 // 3)
            formula = _formula(rng, terms, shape, file == kernel == 0)
            if language == "openmp":
                text += _openmp_kernel(name, formula, reduces=kernel % 8 == 1)
            else:
                text += _native_kernel(name, formula)
        sources[f"kernels{file}.cpp"] = text
    if shape.files == 1:
        sources["kernels0.cpp"] += library
    else:
        sources["library.cpp"] = library
    return Program(sources, "kernels0.cpp")


def _fortran(shape: Shape, rng: random.Random) -> Program:
    def sample() -> str:
        return f"{rng.choice('abc')}(i + ({rng.randint(-2, 2)}), j + ({rng.randint(-2, 2)}))"

    files = {"main.f90": "program main\n  stop 0 ! edit\nend program\n"}
    for file in range(shape.files):
        text = f"module sweeps{file}\ncontains\n"
        for kernel in range(shape.kernels_per_file):
            terms = [
                f"      v = v + {rng.uniform(0.1, 2):.3f} * ({sample()} - {sample()}) / max(v, {sample()})\n"
                for _ in range(shape.terms // 2)
            ]
            clause, store = ("reduction(+:s)", "s = s + v") if kernel == 1 else ("", "d(i, j) = v")
            text += f"""subroutine sweep{kernel}(a, b, c, d, n, s)
  integer :: n, i, j
  real(8) :: a(n, n), b(n, n), c(n, n), d(n, n), v, s
  !$omp target teams distribute parallel do collapse(2) private(v) {clause}
  do j = 3, n - 2
    do i = 3, n - 2
      v = {sample()} * 0.25{" ! edit" if file == kernel == 0 else ""}
{"".join(terms)}      {store}
    end do
  end do
end subroutine
"""
        files[f"kernels{file}.f90"] = f"{text}end module\n"
    return Program(files, "kernels0.f90")


def _tests_on_library(language: str, rng: random.Random, scale: float) -> Program:
    """A library of many kernels, and one of many small programs on it. An edit makes another."""
    program = _sweeps(Shape(40, 8), language, rng, scale)
    program.archived = program.sources[1:]
    shared = "template <int N> __attribute__((noinline)) DEVICE double scaled(double x) { return x * N; }\n"
    program.files["program.h"] += (
        shared + "template <int N> KERNEL void fill(double *d) { d[THREAD] = scaled<N>(*d); }\n"
    )
    for number, name in enumerate([*program.archived, "test.cpp"]):
        text = program.files.get(name, '#include "program.h"\n')
        program.files[name] = (
            f"{text}const void *fill{number} = (const void *)fill<{number % 3}>;\n"
        )
    formula = _formula(rng, 12, Shape(1, 1), True)
    program.files["test.cpp"] += _native_kernel("test", f"{formula} v = scaled<1>(v);")
    return replace(program, edited="test.cpp")


def _table(_language: str, rng: random.Random, scale: float) -> Program:
    """A constant table of 50 MiB, in one file with the kernel that reads it."""
    letters = "".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=round((50 << 20) * scale)))
    kernel = "KERNEL void look_up(int *p) { p[THREAD] = table[*p] * 2 /* edit */; }"
    text = f'#include "program.h"\nDEVICE const char table[] = "{letters}";\n{kernel}\n'
    return Program({"main.cpp": MAIN, "program.h": PRELUDE, "table.cpp": text}, "table.cpp")


def _dispatch(how: str, _language: str, rng: random.Random, scale: float) -> Program:
    """Three kernels that reach hundreds of large functions, as in a library of collectives."""
    count, per_file = round(240 * scale), 6
    header = f"""{PRELUDE}
struct Job {{ const double *a, *b, *c; double *d; int n, function; }};
extern __attribute__((shared)) Job job;
extern __attribute__((shared)) double scratch[];
struct Step {{ DEVICE virtual void run() const = 0; }};
template <int N> struct Numbered : Step {{ DEVICE void run() const override; }};
"""
    names = [f"Numbered<{n}>::run" if how == "virtual" else f"step{n}" for n in range(count)]
    opening = (
        "template <> DEVICE void" if how == "virtual" else "__attribute__((noinline)) DEVICE void"
    )
    signatures = [f"{opening} {name}(){' const' if how == 'virtual' else ''}" for name in names]
    files = {"main.cpp": MAIN, "program.h": header + "".join(f"{s};\n" for s in signatures)}
    for first in range(0, count, per_file):
        text = '#include "program.h"\n'
        for number in range(first, min(count, first + per_file)):
            loops = "".join(
                f"""  for (int j = 2; j < n - 2; j++) {{
      {_formula(rng, 16, Shape(1, 1), number == loop == 0)}
      d[j * n + i] = scratch[i & 63] = v;
  }}
"""
                for loop in range(3)
            )
            text += f"{signatures[number]} {{\n  auto [a, b, c, d, n, _] = job;\n  int i = THREAD + 2;\n{loops}}}\n"
        files[f"steps{first // per_file}.cpp"] = text
    if how == "virtual":
        objects = "".join(f"static DEVICE const Numbered<{n}> step{n};\n" for n in range(count))
        table = ", ".join(f"&step{n}" for n in range(count))
        choose = f"{objects}static DEVICE const Step *const steps[] = {{{table}}};\n#define STEP steps[job.function]->run();"
    elif how == "table":
        choose = f"static DEVICE void (*const steps[])() = {{{', '.join(names)}}};\n#define STEP steps[job.function]();"
    else:
        cases = "".join(f" case {n}: step{n}(); break;" for n in range(count))
        choose = f"#define STEP switch (job.function) {{{cases} }}"
    kernels = "".join(
        f"KERNEL void serve{n}(const Job *jobs) {{ for (int i = {n}; jobs[i].n; i++) {{ job = jobs[i]; STEP }} }}\n"
        for n in range(3)
    )
    files["kernels.cpp"] = (
        f'#include "program.h"\n__attribute__((shared)) Job job;\n{choose}\n{kernels}'
    )
    files["library.cpp"] = _library(rng, 0)
    return Program(files, "steps0.cpp")


SHAPES: dict[str, Callable[[str, random.Random, float], Program]] = {
    "small": partial(_sweeps, Shape(1, 2)),
    "medium": partial(_sweeps, Shape(20, 5)),
    "large": partial(_sweeps, Shape(20, 8)),
    "larger": partial(_sweeps, Shape(60, 8)),
    "huge": partial(_sweeps, Shape(200, 8)),
    "one-kernel": partial(_sweeps, Shape(1, 1, terms=700)),
    "one-library": partial(_sweeps, Shape(100, 1, terms=2, library_functions=400)),
    "many-files": partial(_sweeps, Shape(5000, 1, terms=2)),
    "tests-on-library": _tests_on_library,
    "constant-table": _table,
    "function-table": partial(_dispatch, "table"),
    "virtual-calls": partial(_dispatch, "virtual"),
    "direct-calls": partial(_dispatch, "direct"),
}


def generate(shape: str, language: str, seed: int, scale: float) -> Program:
    return SHAPES[shape](language, random.Random(seed), scale)
