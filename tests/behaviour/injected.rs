//! Makes real tools misbehave through `LD_PRELOAD`. A wrapper script would turn caching off.

use crate::support::*;
use std::path::PathBuf;

const PRELUDE: &str = r#"#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
/* Runs before `main`. An lld that was started early gets there once it has its arguments. */
#define AT_START void at_start(int count, char **args)
__attribute__((weak)) AT_START;
__attribute__((constructor)) static void start(int count, char **args) {
  if (!at_start) return;
  if (count < 3 || strncmp(args[count - 2], "@/proc/", 7)) return at_start(count, args);
  static char *given[4096];
  fgetc(fopen(args[count - 2] + 1, "r"));
  FILE *file = fopen(args[count - 1] + 1, "r+");
  if (!file) return;
  for (given[0] = args[0], count = 1; fscanf(file, " \"%m[^\"]\"", &given[count]) == 1;) count++;
  at_start(count, given);
  freopen(0, "w", file);
  for (int i = 1; i < count; i++) fprintf(file, "\"%s\"\n", given[i]);
  fclose(file);
}
static int has_arg(int count, char **args, const char *wanted) {
  while (count--)
    if (!strcmp(args[count], wanted)) return 1;
  return 0;
}
#define HAS_ARG(wanted) has_arg(count, args, wanted)
#define IS_HOST_LINKER (strstr(args[0], "/ld.") && HAS_ARG("main.o"))
"#;

/// Compiles `code`, which may use the macros above, to a library to preload.
pub fn library(project: &Project, code: &str) -> PathBuf {
    project.write("injected.c", [PRELUDE, code].concat());
    project.run("cc -shared -fPIC -w injected.c -o injected.so");
    project.path("injected.so")
}
