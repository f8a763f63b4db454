#pragma once

/* Marks the symbols that a shared build exports. Everything else is hidden. */
#define LOADSTONE_API __attribute__((visibility("default")))
