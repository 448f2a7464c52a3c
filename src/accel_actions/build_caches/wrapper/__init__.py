"""What runs in place of a compiler. It starts once for each source file, so it imports little, and no library.

ccache stores the objects and checks their headers. It is not shown the compiler's command, which it would misread for
CUDA and which holds random paths, but a key that stands for all that the compiler's driver says it would do.
"""
