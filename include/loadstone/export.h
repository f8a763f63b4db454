#pragma once

/* Marks the symbols that a shared build exports. Everything else is hidden. A DLL's users need no
 * mark, since no data is exported. */
#if defined(LOADSTONE_BUILDING_DLL)
#define LOADSTONE_API __declspec(dllexport)
#elif defined(__ELF__) || defined(__MACH__)
#define LOADSTONE_API __attribute__((visibility("default")))
#else
#define LOADSTONE_API
#endif
