"""Generates the benchmark's programs: stencil sweeps and reductions, as in a hydrodynamics code."""

import random
from dataclasses import dataclass
from pathlib import Path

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


SHAPES = {
    "small": Shape(1, 2),
    "large": Shape(20, 8),
    "huge": Shape(200, 8),
    "one-kernel": Shape(1, 1, terms=700),
    "one-library": Shape(100, 1, terms=2, library_functions=400),
}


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


def generate(directory: Path, shape: Shape, is_openmp: bool, seed: int) -> list[Path]:
    """Writes the sources. main.cpp has no device code; kernels0.cpp has the kernel to edit."""
    rng = random.Random(seed)
    directory.mkdir(parents=True)
    (directory / "program.h").write_text(PRELUDE)
    library = _library(rng, shape.library_functions)
    sources = {"main.cpp": "int main() { return 0 /* edit */; }\n"}
    for file in range(shape.files):
        text = '#include "program.h"\n'
        for kernel in range(shape.kernels_per_file):
            name = f"sweep_{file}_{kernel}"
            terms = rng.randint(shape.terms * 2 // 3, shape.terms * 4 // 3)
            formula = _formula(rng, terms, shape, file == kernel == 0)
            if is_openmp:
                text += _openmp_kernel(name, formula, reduces=kernel % 8 == 1)
            else:
                text += _native_kernel(name, formula)
        sources[f"kernels{file}.cpp"] = text
    if shape.files == 1:
        sources["kernels0.cpp"] += library
    else:
        sources["library.cpp"] = library
    for name, text in sources.items():
        (directory / name).write_text(text)
    return [Path(name) for name in sources]
