"""The iterations of ``scipy.sparse.linalg``, on matrices and on linear operators."""
