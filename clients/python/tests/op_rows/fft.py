import numpy as np

from . import Sample, row, values


def signal(*shape, dtype="complex128", **options):
    return Sample(values(*shape, dtype=dtype), **options)


for name in ["fft", "ifft", "rfft", "ihfft", "irfft", "hfft"]:
    real = name in ("rfft", "ihfft")
    double, single = ("float64", "float32") if real else ("complex128", "complex64")
    row(
        name,
        getattr(np.fft, name),
        signal(2, 6, dtype=double),
        signal(5, 2, dtype=double, n=11, axis=0, norm="ortho"),
        signal(2, 6, dtype=double, n=4, norm="forward"),
        signal(2, 6, dtype=double, n=1).values_only(),
        signal(0, 6, dtype=double).values_only(),
        signal(2, 6, dtype=single),
        signal(6, dtype=double, n=0).refused("needs a length of 1 or more, got 0"),
        signal(6, dtype=double, axis=1).refused("axis 1 is out of range"),
        *([signal(6).refused("must have a real numeric dtype")] if real else []),
        slack=4,
    )

for name in ["fftn", "ifftn", "rfftn", "irfftn"]:
    dtype = "float64" if name == "rfftn" else "complex128"
    row(
        name,
        getattr(np.fft, name),
        signal(3, 4, dtype=dtype),
        signal(3, 2, 4, dtype=dtype, s=(5, 2), axes=(2, 0), norm="ortho").values_only(),
        signal(3, 4, dtype=dtype, s=(2,), axes=(0, 1)).refused("a length for each of 2 axes"),
        slack=4,
    )

row(
    "fft_adjoint",
    lambda x, like, _: np.fft.ifft(x, like.size, norm="forward").real,
    Sample(values(4, dtype="complex128"), values(6), "rfft"),
    slack=4,
)

for name in ["fftshift", "ifftshift"]:
    row(
        name,
        getattr(np.fft, name),
        signal(5, 4, dtype="float64"),
        signal(3, 1, 0, dtype="float64"),
        signal(3, 5, axes=-1),
    )


def frequencies(reference):
    return lambda n, d=1.0, dtype="float32": reference(n, d).astype(dtype)


for name in ["fftfreq", "rfftfreq"]:
    row(
        name,
        frequencies(getattr(np.fft, name)),
        Sample(1),
        Sample(6),
        Sample(7, d=0.1, dtype="float64"),
        Sample(0).refused("needs a length of 1 or more"),
    )
