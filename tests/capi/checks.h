/* The assertions of the C tests. The first that fails ends the program. */

#pragma once

#include <loadstone/c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static loadstone_error error;

static void check(int holds, const char* what, const char* source, int line) {
  if (holds) return;
  fprintf(stderr, "%s:%d: %s\nthe last error: %d %s\n", source, line, what, error.code,
          error.message);
  exit(1);
}
#define CHECK(condition) check(condition, #condition, __FILE__, __LINE__)
#define OK(call) CHECK((call) == LOADSTONE_OK)
#define FAILS(call, status, words)                                                      \
  CHECK((call) == LOADSTONE_ERROR_##status && error.code == LOADSTONE_ERROR_##status && \
        strstr(error.message, words) != NULL)
#define SIZED(type) {.size = sizeof(type)}
