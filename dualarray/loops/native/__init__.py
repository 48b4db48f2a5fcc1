"""A nest of loops as one LLVM function.

`emitter` prints instructions, `arrays` says where a body's values are, `memory` assigns their buffers, `operations`
and `library_calls` print the primitives, `nest` the loops and branches, and `runner` compiles and calls the result.
"""
