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
/* Runs before `main`. */
#define AT_START __attribute__((constructor)) static void at_start(int count, char **args)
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
