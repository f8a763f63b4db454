# Stands for a later fmt that the project uses itself. It has none of the symbols of Loadstone's.
add_library(fmt::fmt INTERFACE IMPORTED)
