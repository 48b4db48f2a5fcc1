"""Calls of each of NumPy's functions: its names, then the argument lists, which name the arrays below."""

import operator

import numpy as np

_rng = np.random.default_rng(6)
_normal = _rng.standard_normal

#: These are differentiated.
FLOATS = {
    "s": np.float64(0.37),
    "v": _normal(5),
    "w": _rng.uniform(0.5, 2, 5),
    "u": _rng.uniform(0.5, 2, 3),
    "t": np.array([-1.9, -0.7, 0.1, 0.6, 2.3]),
    "y": _normal(23),
    "h": _normal(150),
    "A": _normal((3, 4)),
    "B": _rng.uniform(0.5, 2, (3, 4)),
    "S": _normal((3, 3)) + 3 * np.eye(3),
    "T": _normal((2, 3, 4)),
    "N": _normal((3, 4)) * [[1, np.nan, 1, 1], [np.nan, 1, 1, np.nan], [1, 1, 1, 1]],
    "E": np.zeros((0, 3)),
}
OTHERS = {
    "i": np.array([2, 0, 2, 1, 4]),
    "J": np.array([[1, 0, 2, 2], [0, 0, 1, 2], [2, 1, 1, 0]]),
    "M": np.array([[1, 0, 1, 1], [0, 1, 1, 0], [1, 1, 0, 1]], bool),
}

_TOTALS = "A; s; s, 0; E, 0; T, (0, 2), None, None, True; A, 1, initial=s, where=M; A, 0, None, B[0]"
_EXTREMES = "A; s, 0; T, (0, -1), None, True; A, 1, initial=s, where=M; E, 0, initial=s; A, 0, B[0]"
_SPREADS = "A; T, (0, 2), None, None, 1, True; A, 1, where=M; A, 0, correction=0.5; A, 1, mean=u[:, None]"
_METHODS = (
    "inverted_cdf averaged_inverted_cdf closest_observation interpolated_inverted_cdf hazen weibull linear "
    "median_unbiased normal_unbiased lower higher midpoint nearest"
)
#: Pairs that are convolved in each of the ways, with an even length for the shorter.
_FILTERS = ("y, v[:4]", "v[:4], y", "np.tile(h, 14), y[:10]", "y[:22], np.tile(h, 6)")
_MODES = "constant edge linear_ramp maximum mean median minimum reflect symmetric wrap"

_TABLE = f"""
shape ndim iscomplexobj isrealobj real imag isreal iscomplex copy: A; s; A * 1j
size: A; A, 1
astype: A, complex; J, float, copy=False
result_type: A, J, 1j
common_type: A, J
can_cast: A, np.float32
min_scalar_type: i[0]
shares_memory may_share_memory: A, A[1]; A[0], A[1]; A[:, 0], A[:, 1]; A, B
array2string array_repr array_str: A
diag_indices_from tril_indices_from triu_indices_from: S

reshape: A, -1; T, (4, -1), 'F'; A.T, 12; A.T, (2, 6), order='A'
ravel: A; A.T; A, 'F'; A.T, 'A'; T.transpose(1, 2, 0)[::-1], 'K'; s
squeeze: A[None, :1]; A[None, :1], 0
expand_dims: A, (0, -1)
atleast_1d atleast_2d atleast_3d: s; v; A, T
transpose: T; T, (1, 0, 2)
matrix_transpose linalg.matrix_transpose unstack flipud fliplr: T
swapaxes: T, 0, -1
moveaxis: T, [0, 1], [-1, 0]
rollaxis: T, 2; T, 0, 3; T, 0, -1
flip: T; T, (0, 2)
rot90: A; A, 2; T, -1, (2, 0); A, 4
broadcast_to: u, (2, 3)
broadcast_arrays: u[:, None], v, s
split: A, 2, 1; v, [1, 3, 9]; y, i[:1]
array_split: y, 4; A, 5
hsplit: A, 2; v, [2]
vsplit dsplit: T, 2
diagonal: A; A.T, -1; T, -1, 2, 0; A[::2, 1:], 1; A, 7; A, -5
linalg.diagonal linalg.trace: T, offset=1
trace: S; T, 1, 1, 2, complex; A, -1
lib.stride_tricks.sliding_window_view: v, 2; y, 7; y, 20; A, (2, 3); T, (2, 2), (2, -1); A, 3, 0; v, 0

array asarray asanyarray ascontiguousarray asfortranarray: [s, v[0]], like=v
full: 3, s, like=v
fromiter: [s, v[0]], v.dtype, like=v
zeros_like ones_like: A; s; v, int, 'C', True, (2, 1)
empty_like: E
full_like: A, s; A, B[0], shape=(2, 4); J, 2.5
linspace: s, 2; u, s, 4, False, True, None, 1; s, 9, 1, retstep=True; s, 9, 7, dtype=int
logspace: s, 2, 4; s, u, 4, False, u[::-1], None, -1; 0, 1, 3, base=s
geomspace: s + 1, 20, 4; -u, -9, 3, False, axis=1
meshgrid: u, v; u, v, s, indexing='ij', sparse=True; u, v, copy=False; A
ix_: i, M[0]; u
diag: v; v, 2; v, -1; A, 1
diagflat: A, -1
tril triu: A; T, -1; v
vander: v; v, 3, True; v, 0

concatenate: [A, B]; (A, B), 1; (A, v), None; T; [u, u[:1]], 0, B[0]; [u, i], dtype=complex
stack: [A, B], -1; [s, 1.0, v[0]]; [u, u], dtype=complex
vstack hstack dstack column_stack: (v, w, i); [A, B]; [s, 2]
block: [[A, S], [v[:4], u]]; [s, v, 1]; [[[s]], [[1]]]; A
append: v, s; A, B; A, B, 1
insert: v, 1, s; A, 1, u, 1; A, [1], S, 1; v, [3, 0, 3], u; A, slice(0, 4, 2), s, 1; y, i, v; A, -1, 7
delete: v, 1; A, [0, -1], 1; y, slice(None, None, 3); A, M[0], 1; y, i; u, [0, 1, 2]
repeat: A, 2; v, i; A, [1, 0, 2], 0
tile: A, 2; v, (2, 1, 2)
roll: A, 5; T, (1, -1), (0, 2)
resize: A, (2, 3); u, (2, 4); E, 2
trim_zeros: v * (i % 2); v * (i % 2), 'b'; v * 0
pad: {"; ".join(f"A, ((1, 2), (9, 0)), '{mode}'; v[:1], 2, '{mode}'" for mode in _MODES.split())}
pad: A, 1; E, 1; A, 1, constant_values=((s, 1), (2, u[0])); v, (2, 3), 'linear_ramp', end_values=(s, 4)
pad: u, (7, 9), 'reflect', reflect_type='odd'; A, (8, 5), 'symmetric', reflect_type='odd'; A, 0, 'empty'
pad: A, 2, 'mean', stat_length=((1, 2), (3, 9)); v, i[:2]; A, 1, lambda x, n, axis, k: np.copyto(x[:1], x[2] * 2)

where: M, A, s; M[0], 1, B; A
select: [A > 1, A > 0], [B, 2], s; [s > 0], [s]; [M], [A]
piecewise: v, [v < 0, v > 1], [np.sin, s, lambda x: x - x.mean()]; A, [M], [lambda x, k: x * k], 3
piecewise: s, [s < 0, s >= 0], [1, np.exp]; v, [v > 99], [np.max, 2]
choose: J, [A, s, B[0]]; i - 1, (v, w), mode='wrap'; i, [v, w], None, 'clip'
take: A, i; T, J, 1; v, i * 3 - 4, mode='wrap'; A, i - 1, 1, None, 'clip'; v, 2; v, []
take_along_axis: A, J, 0; A, i, None
compress: M[0], A, 1; [0, 1], A
extract: M, A
nonzero flatnonzero argwhere: A * M
clip: A, -0.2, s; A, None, B[0] - 1; A, 0, 1, B; 0.5, v, 9
unravel_index: J * 5, (3, 4); i[0], (2, 2), 'F'
ravel_multi_index: (J, J), (3, 3)
packbits: M
unpackbits: J.astype(np.uint8)

copyto: A, B[0]; A, s, where=M; A[1:], A[:-1]; A, 1, 'same_kind', M[0]
put: A, [1, -2, 1], u; A.T, i * 4, u, 'wrap'; v, [9], s, mode='clip'
put_along_axis: A, J[:, :1], s, 1; A, J[:1], B[0], 0; A, i[:2], u[:2], None
putmask place: A, M, v; A.T, M.T, s
fill_diagonal: A, s; S, u[:2]; T.reshape(8, 3), v, wrap=True; T[:, :2, :2], 0

sum prod: {_TOTALS}
nansum nanprod: N; N, 1, initial=s, where=M; N[1, :1]
max min amax amin: {_EXTREMES}
nanmax nanmin: N; N, 1, keepdims=True; N[:2, :1], 1; N, 0, initial=s, where=M
ptp: A; T, (0, 1), keepdims=True
argmax argmin: A; T, 1, keepdims=True; s
nanargmax nanargmin: N; N, 1
all any: A; M, 0; A > 0, 1, None, True, where=M
count_nonzero: A * M; M, (0,), keepdims=True
cumsum cumprod: A; T, 1; s; A, 0, None, B; v, dtype=complex
nancumsum nancumprod: N; N, 1
cumulative_sum cumulative_prod: v; A, axis=1, include_initial=True
mean: A; s; T, (0, 2), None, None, True; A, 1, where=M; A, 0, complex
nanmean: N; N, 1, keepdims=True; N, 0, where=M; N[:2, :1], 1
var std: {_SPREADS}
nanvar nanstd: N; N, 1, ddof=1; N, 1, ddof=2, keepdims=True; N, where=M
average: A; A, 1, None, True; A, 0, u, True; A, weights=B, keepdims=True; T, (2, 1), B.T; v, weights=i
cov: A; v; v, w; A, B, False, True; A, ddof=0, fweights=J[0], aweights=B[0]; v, aweights=w; v, w, False
corrcoef: A; v, w; A, rowvar=False; v
median: v; A; T, (0, 2), keepdims=True; A, 1, u * 1.0; N, 1; s; A, ()
nanmedian: N; N, 1; N[:2, :1], 1
quantile: {"; ".join(f"y, [0, 0.13, 0.5, 0.98, 1], method='{m}'; A, 0.5, 1, method='{m}'" for m in _METHODS.split())}
quantile: T, [[0.2], [0.9]], (0, 1), keepdims=True; y, s; v, 1; N, 0.4, 0; h, np.linspace(0, 1, 12)
quantile: A, [0, 0.3, 1], 0, method='inverted_cdf', weights=u; v, [0], method='inverted_cdf', weights=i[::-1] % 4
percentile: y, 5; A, [10, 80], 1; y, u * 30
nanquantile: N, [0.3, 1], 1; N[:2, :1], 0.5, 1; N, 0.3, method='hazen'; N, 0.6, 1, method='inverted_cdf', weights=B
nanpercentile: N, 30; N, [20, 70], 0, keepdims=True, method='nearest'
bincount: i; i, v; i, minlength=8; i[:0], None, 2
histogram: y; y, 4, (-1, 1), True; v, t, weights=w; v, 3, density=True, weights=w; y, 'sturges'; v[:1], 3
histogram_bin_edges: y, 3; y, 'fd'; v, 2, (s, 4)
histogram2d: v, w, 2; v, w, [t, 2], None, True, t + 3; v, t, t * 2
histogramdd: A.T, 2; [v, w], (2, 3), [(-3, 3), None], True, w; v, 3

sort: A; A, 0, 'stable'; A, None
argsort: A; J, 0, stable=True; A, None, 'heapsort'
sort_complex: v
partition argpartition: v[:2], 1; A[:2], 0, 0
lexsort: (v, i); [J, M], 0; J
searchsorted: t, A; v, s, 'right', np.argsort(v)
digitize: A, t; i, [4, 2, 0], True; i, [0, 2]; s, t[::-1]
unique: v[i], True, True, True; A[i % 3], True, True, True, 0; J, axis=1; N
unique_all unique_counts unique_inverse: v[i]
unique_values: t[:1]
isin: J, i[:2]; v, v[:2], invert=True
in1d: J, i[:2]
union1d setdiff1d setxor1d intersect1d: J, i; v, np.array([9.0, 8])
setdiff1d setxor1d intersect1d: i[2:], J[0, :3], True
intersect1d: v[i], v[::-1], return_indices=True

round around: A * 3; B * 1, 2; A * 100, -1; s, np.int64(1)
fix isposinf isneginf: A * 3
angle: A; A + 1j * B, True
real_if_close: A; A + 0j; A + 1j * B
nan_to_num: N; N, False, s; B * np.array([1, np.inf, -np.inf, 1]), posinf=s, neginf=-2
sinc: A; v / 20; s
i0: A; B * 15; s
isclose allclose: A, A + 1e-9; A, B, 0.5, s; N, N, equal_nan=True; np.inf, v; 1, i
array_equal: A, A; A, v; N, N; N, N, True
array_equiv: A, A[None]; A, v
emath.sqrt emath.log emath.log2 emath.log10: B * (M - 0.5); B
emath.arcsin emath.arccos emath.arctanh: A * 2; B / 3
emath.logn: 2, -B; s + 2, B
emath.power: A, 2; B, -1; -B, B

diff: v; T, 2, 1; A, axis=0, prepend=s, append=B; v, 0
ediff1d: A; v, s, u
gradient: v; T; A, s; v, t; v, t, edge_order=2; A, u.cumsum(), 2; T, 0.5, axis=(1, 2), edge_order=2; v[:2], t[:2]
trapezoid trapz: v; v, t; A, dx=s, axis=0; A, B; T, u, axis=1; v[:1]
unwrap: y * 4; A * 9, axis=0, period=s + 3; y * 4, 5; i * 3, period=4; i * 3, period=5
interp: y, t, w; s, t, w; A * 3, t, w, s, u[0]; y.real * 3, v.real, w, period=s.real + 3; v, t[:1], w[:1]
interp: y, [0, 1], u[:2]
convolve correlate: {"; ".join(f"{pair}, '{mode}'" for pair in _FILTERS for mode in ("full", "same", "valid"))}
convolve correlate: h, h[::-1], 'same'; h[:140], h, 'valid'; h, N.repeat(11); N.ravel(), u; v, w
apply_along_axis: np.sort, 1, T; lambda x, k: x @ x * k, 0, A, s; lambda x: np.outer(x, x[:2]), 1, T
apply_over_axes: np.sum, T, [0, 2]; np.cumsum, A, 1

dot: v, w; A, B.T; T, T.mT; s, A; u, A; S, u, v[:3]
vdot: A, B.T; v * 1j, w
inner: v, w; T, A; s, v
outer: A, v
linalg.outer linalg.vecdot: v, w
kron: A, S; v, A; s, u; T, u
tensordot: A, B; T, A; T, S, ([1], [0]); u, v, 0
linalg.tensordot: T, A
linalg.matmul: S, T
cross: u, S; A, B, axis=0
linalg.cross: u, S
einsum: 'ij,kj', A, B; 'ii', S; 'ii->i', S; 'ji', A; 'i...->...', T; '...j,j', T, A[0]; 'i,i', v, w; 'i,j', u, v
einsum: 'bij,bkj->bik', T, T; 'nki,kj,nkj->nk', T, A, T; 'ij,ij->j', A, B[:1]; ',i', s, v; 'iji->j', T[:, :, :2]
einsum: A, [0, 1], B, [2, 1], [2, 0]; T, [..., 1], A, [..., 1]; 'ij,jk,kl,l->i', S, A, B.T, u, optimize=True
einsum: 'bik,bjk->jbi', h.reshape(2, 5, 15), h.reshape(2, 5, 15); 'ij,jk->ik', S, A, out=B; 'ij,ij', M, M
einsum: 'a,b,c,d,e,f->', u, u, u, v, v, v; 'ij,kj', E, S; 'ij,ik', E, E; 'iii', T[:, :2, :2]; 'i,i', u, u, dtype=complex
einsum_path: 'ij,jk,k', S, A, B[0]

polyval: u, A; [1, s], v; v, s; A, B[0]
polyadd polysub polymul: u, v; v, s
polydiv: v, [2, s, u[0]]; u, v; v, [4]
polyder: v; v, 2; u, 4
polyint: u; u, 2, s; v, 2, u
poly: v; S; v[:0]; S * 1j
roots: t; w; u[:1]; v * 1j
polyfit: t, v, 2; u, A, 1, w=B[:, 0]; t, v, 1, full=True; t, v, 2, cov=True; u, A, 1, cov='unscaled'; u, A, 1, cov=True

linalg.cholesky: S @ S.conj().T
linalg.det linalg.slogdet linalg.inv linalg.eig linalg.eigvals linalg.eigh linalg.eigvalsh linalg.cond: S
linalg.svdvals linalg.pinv linalg.matrix_rank linalg.matrix_norm linalg.vector_norm linalg.norm: A
linalg.qr: A.T; A, 'r'
linalg.svd: A, False
linalg.solve linalg.lstsq: S, u
linalg.matrix_power: S, -2
linalg.multi_dot: [u, S, A, B.T]
linalg.tensorinv: S, 1
linalg.tensorsolve: S, u
fft.fft fft.ifft fft.rfft fft.irfft fft.hfft fft.ihfft: A; A, 5, 0, 'ortho'
fft.fft2 fft.ifft2 fft.rfft2 fft.irfft2 fft.fftn fft.ifftn fft.rfftn fft.irfftn: T; T, (3, 4), (0, 1), 'forward'
fft.fftshift fft.ifftshift: A; A, 0
"""


def lookup(name):
    """NumPy's function of this name, or None if this version lacks it."""
    try:
        return operator.attrgetter(name)(np)
    except AttributeError:
        return None


def _cases():
    for line in filter(None, _TABLE.splitlines()):
        names, _, argument_lists = line.partition(": ")
        for name in filter(lookup, names.split()):
            for arguments in argument_lists.split("; "):
                yield name, f"np.{name}({arguments})"


#: (name, call)
CASES = list(_cases())
