"""One module for each Python loader, which imports all that it needs at its top.

A module has `as_bytes(tensor)`, and those of these functions that its rows need:

    load(job) -> {name: tensor}      in memory of their own, converted if job has a "dtype"
    map_file(job) -> {name: tensor}  not copied
    names(job) -> [name]
    save(tensors, job)               to job["output"], with no sync
    save_durably(tensors, job)       if it can sync; else the harness syncs after `save`
    from_pretrained(job)             -> {name: weight} of the model in job["folder"]
    prepare(job)                     if it has anything to do before it is timed
    write_own_format(source, path)   if it cannot read safetensors
"""

from collections.abc import Mapping

# The command line's key=value words: "task", "input", and the row's and contestant's options.
Job = Mapping[str, str]
