# Runs the list COMMAND in FOLDER, which is new and has the subfolders that C99 cannot make.

file(REMOVE_RECURSE ${FOLDER})
file(MAKE_DIRECTORY ${FOLDER}/adapter ${FOLDER}/tiny)
execute_process(COMMAND ${COMMAND} WORKING_DIRECTORY ${FOLDER} COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE_RECURSE ${FOLDER})
