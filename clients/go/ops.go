// Code generated from the op table by `npm run generate`. DO NOT EDIT.

package tensorwire

import "context"

// Abs: The absolute value of each element, which is real. Its gradient at 0 is 0.
func (s *Scope) Abs(x Operand) *Tensor {
	return s.run("abs", 1, []Operand{x}, nil)[0]
}

// Acos: The inverse cosine of each element; NaN for a real one outside [-1, 1].
func (s *Scope) Acos(x Operand) *Tensor {
	return s.run("acos", 1, []Operand{x}, nil)[0]
}

// Acosh: The inverse hyperbolic cosine of each element; NaN for a real one below 1.
func (s *Scope) Acosh(x Operand) *Tensor {
	return s.run("acosh", 1, []Operand{x}, nil)[0]
}

// AdamStep: A step of Adam (Kingma and Ba, 2015). step counts from 1.
//   - [WithBeta1]: How much of the first moment is kept. Default: 0.9.
//   - [WithBeta2]: How much of the second moment is kept. Default: 0.999.
//   - [WithEps]: Added to the root of the corrected second moment. Default: 1e-8.
//   - [WithWeightDecay]: This much of the parameter is added to its gradient. Default: 0.
func (s *Scope) AdamStep(parameter Operand, gradient Operand, firstMoment Operand, secondMoment Operand, step Operand, lr Operand, options ...Attr) (parameterOut, firstMomentOut, secondMomentOut *Tensor) {
	results := s.run("adam_step", 3, []Operand{parameter, gradient, firstMoment, secondMoment, step, lr}, options)
	return results[0], results[1], results[2]
}

// AdamwStep: A step of Adam with decoupled weight decay (Loshchilov and Hutter, 2019). step
// counts from 1.
//   - [WithBeta1]: How much of the first moment is kept. Default: 0.9.
//   - [WithBeta2]: How much of the second moment is kept. Default: 0.999.
//   - [WithEps]: Added to the root of the corrected second moment. Default: 1e-8.
//   - [WithWeightDecay]: The parameter shrinks by lr times this. Default: 0.01.
func (s *Scope) AdamwStep(parameter Operand, gradient Operand, firstMoment Operand, secondMoment Operand, step Operand, lr Operand, options ...Attr) (parameterOut, firstMomentOut, secondMomentOut *Tensor) {
	results := s.run("adamw_step", 3, []Operand{parameter, gradient, firstMoment, secondMoment, step, lr}, options)
	return results[0], results[1], results[2]
}

// Add: x1 + x2 for each element.
func (s *Scope) Add(x1 Operand, x2 Operand) *Tensor {
	return s.run("add", 1, []Operand{x1, x2}, nil)[0]
}

// All: Whether every element is nonzero.
//   - [WithAxis]: The axes to reduce; by default, all of them.
//   - [WithKeepdims]: Keep the reduced axes, with size 1. Default: false.
func (s *Scope) All(x Operand, options ...Attr) *Tensor {
	return s.run("all", 1, []Operand{x}, options)[0]
}

// Any: Whether some element is nonzero.
//   - [WithAxis]: The axes to reduce; by default, all of them.
//   - [WithKeepdims]: Keep the reduced axes, with size 1. Default: false.
func (s *Scope) Any(x Operand, options ...Attr) *Tensor {
	return s.run("any", 1, []Operand{x}, options)[0]
}

// Arange: Evenly spaced values from start up to stop, which is left out.
//   - start: The first value or, with no stop, the end of a range from 0.
//   - [WithStop]: The end of the range.
//   - [WithStep]: The distance between values. Default: 1.
//   - [WithDType]: By default, int64 for whole numbers, else the default float.
func (s *Scope) Arange(start any, options ...Attr) *Tensor {
	return s.run("arange", 1, nil, append([]Attr{{"start", start}}, options...))[0]
}

// Argmax: The index of the first greatest element. A NaN counts as the greatest.
//   - [WithAxis]: The axis to search; by default, the flattened tensor.
//   - [WithKeepdims]: Keep the reduced axes, with size 1. Default: false.
func (s *Scope) Argmax(x Operand, options ...Attr) *Tensor {
	return s.run("argmax", 1, []Operand{x}, options)[0]
}

// Argmin: The index of the first least element. A NaN counts as the least.
//   - [WithAxis]: The axis to search; by default, the flattened tensor.
//   - [WithKeepdims]: Keep the reduced axes, with size 1. Default: false.
func (s *Scope) Argmin(x Operand, options ...Attr) *Tensor {
	return s.run("argmin", 1, []Operand{x}, options)[0]
}

// Argsort: The indices that sort x along an axis. NaNs come last in either direction.
//   - [WithAxis]: The axis to work along. Default: -1.
//   - [WithDescending]: Put the greatest first. Default: false.
//   - [WithStable]: Has no effect, since ties always keep their order. Default: true.
func (s *Scope) Argsort(x Operand, options ...Attr) *Tensor {
	return s.run("argsort", 1, []Operand{x}, options)[0]
}

// Asin: The inverse sine of each element; NaN for a real one outside [-1, 1].
func (s *Scope) Asin(x Operand) *Tensor {
	return s.run("asin", 1, []Operand{x}, nil)[0]
}

// Asinh: The inverse hyperbolic sine of each element.
func (s *Scope) Asinh(x Operand) *Tensor {
	return s.run("asinh", 1, []Operand{x}, nil)[0]
}

// Astype: Converts to another dtype. A float becomes an integer by truncation and saturation,
// with NaN as 0. A complex number becomes real by losing its imaginary part.
//   - dtype: The dtype of the result.
func (s *Scope) Astype(x Operand, dtype DType) *Tensor {
	return s.run("astype", 1, []Operand{x}, []Attr{{"dtype", dtype}})[0]
}

// Atan: The inverse tangent of each element.
func (s *Scope) Atan(x Operand) *Tensor {
	return s.run("atan", 1, []Operand{x}, nil)[0]
}

// Atan2: The angle of each point (x2, x1), from -pi to pi. Its gradient at the origin is 0.
func (s *Scope) Atan2(x1 Operand, x2 Operand) *Tensor {
	return s.run("atan2", 1, []Operand{x1, x2}, nil)[0]
}

// Atanh: The inverse hyperbolic tangent of each element; NaN for a real one outside [-1, 1].
func (s *Scope) Atanh(x Operand) *Tensor {
	return s.run("atanh", 1, []Operand{x}, nil)[0]
}

// AvgPool1d: The mean of each window, not counting padding.
//   - window: The window's size.
//   - [WithStrides]: The step between windows; by default, their size.
//   - [WithPadding]: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a
//     count or a pair (before, after). Default: "VALID".
func (s *Scope) AvgPool1d(x Operand, window []int, options ...Attr) *Tensor {
	return s.run("avg_pool1d", 1, []Operand{x}, append([]Attr{{"window", list(window)}}, options...))[0]
}

// AvgPool2d: The mean of each window, not counting padding.
//   - window: The window's size.
//   - [WithStrides]: The step between windows; by default, their size.
//   - [WithPadding]: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a
//     count or a pair (before, after). Default: "VALID".
func (s *Scope) AvgPool2d(x Operand, window []int, options ...Attr) *Tensor {
	return s.run("avg_pool2d", 1, []Operand{x}, append([]Attr{{"window", list(window)}}, options...))[0]
}

// BatchNorm: Normalises each channel with the given statistics: the batch's moments in training,
// and their running averages afterwards.
//   - scale: If nil, 1.
//   - offset: If nil, 0.
//   - [WithEpsilon]: Added to the variance. Default: 0.00001.
func (s *Scope) BatchNorm(x Operand, mean Operand, variance Operand, scale Operand, offset Operand, options ...Attr) *Tensor {
	return s.run("batch_norm", 1, []Operand{x, mean, variance, orDefault(scale, 1), orDefault(offset, 0)}, options)[0]
}

// BitwiseAnd: The bitwise AND of each pair of elements.
func (s *Scope) BitwiseAnd(x1 Operand, x2 Operand) *Tensor {
	return s.run("bitwise_and", 1, []Operand{x1, x2}, nil)[0]
}

// BitwiseInvert: Flips every bit of each element.
func (s *Scope) BitwiseInvert(x Operand) *Tensor {
	return s.run("bitwise_invert", 1, []Operand{x}, nil)[0]
}

// BitwiseLeftShift: x1 << x2 for each element. A count that is negative or past the width shifts
// every bit out.
func (s *Scope) BitwiseLeftShift(x1 Operand, x2 Operand) *Tensor {
	return s.run("bitwise_left_shift", 1, []Operand{x1, x2}, nil)[0]
}

// BitwiseOr: The bitwise OR of each pair of elements.
func (s *Scope) BitwiseOr(x1 Operand, x2 Operand) *Tensor {
	return s.run("bitwise_or", 1, []Operand{x1, x2}, nil)[0]
}

// BitwiseRightShift: x1 >> x2 for each element, keeping the sign. A count that is negative or
// past the width shifts every bit out.
func (s *Scope) BitwiseRightShift(x1 Operand, x2 Operand) *Tensor {
	return s.run("bitwise_right_shift", 1, []Operand{x1, x2}, nil)[0]
}

// BitwiseXor: The bitwise XOR of each pair of elements.
func (s *Scope) BitwiseXor(x1 Operand, x2 Operand) *Tensor {
	return s.run("bitwise_xor", 1, []Operand{x1, x2}, nil)[0]
}

// BroadcastArrays: Broadcasts tensors against each other.
func (s *Scope) BroadcastArrays(ctx context.Context, arrays []*Tensor) ([]*Tensor, error) {
	return s.Op(ctx, "broadcast_arrays", withTensors(nil, arrays))
}

// BroadcastTo: Repeats a tensor along new leading axes and along its axes of size 1.
//   - shape: The shape of the result.
func (s *Scope) BroadcastTo(x Operand, shape []int) *Tensor {
	return s.run("broadcast_to", 1, []Operand{x}, []Attr{{"shape", list(shape)}})[0]
}

// Ceil: Rounds each element up to a whole number. The dtype stays.
func (s *Scope) Ceil(x Operand) *Tensor {
	return s.run("ceil", 1, []Operand{x}, nil)[0]
}

// Cholesky: The triangular L with L @ L^H = x. A matrix that is not positive definite is an
// error.
//   - [WithUpper]: Give L^H, and read the upper triangle of x. Default: false.
func (s *Scope) Cholesky(x Operand, options ...Attr) *Tensor {
	return s.run("cholesky", 1, []Operand{x}, options)[0]
}

// Clip: Limits each element to [min, max]. NaN propagates, and at a limit the gradient goes to
// x.
func (s *Scope) Clip(x Operand, min Operand, max Operand) *Tensor {
	return s.run("clip", 1, []Operand{x, min, max}, nil)[0]
}

// ClipToNorm: Scales gradients down together, so that their joint norm is at most max_norm. The
// last output is that norm before clipping.
func (s *Scope) ClipToNorm(ctx context.Context, maxNorm Operand, gradients []*Tensor) ([]*Tensor, error) {
	return s.Op(ctx, "clip_to_norm", withTensors([]Operand{maxNorm}, gradients))
}

// Complex: Complex numbers from their parts.
func (s *Scope) Complex(re Operand, im Operand) *Tensor {
	return s.run("complex", 1, []Operand{re, im}, nil)[0]
}

// Concat: Joins tensors along an axis that they already have.
//   - [WithAxis]: The axis to join; null flattens them first. Default: 0.
func (s *Scope) Concat(arrays []*Tensor, options ...Attr) *Tensor {
	return s.run("concat", 1, withTensors(nil, arrays), options)[0]
}

// Conj: The complex conjugate of each element.
func (s *Scope) Conj(x Operand) *Tensor {
	return s.run("conj", 1, []Operand{x}, nil)[0]
}

// Conv1d: Correlates [batch, width, in] with filters [width, in / groups, out].
//   - [WithStrides]: The step between windows. Default: [1].
//   - [WithPadding]: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a
//     count or a pair (before, after). Default: "SAME".
//   - [WithDilations]: The step within a window. Default: [1].
//   - [WithGroups]: Splits the channels into groups that do not mix. Default: 1.
func (s *Scope) Conv1d(x Operand, filters Operand, options ...Attr) *Tensor {
	return s.run("conv1d", 1, []Operand{x, filters}, options)[0]
}

// Conv1dTranspose: The transpose of conv1d with the same filters, which here read [width, out,
// in].
//   - [WithStrides]: The step between windows. Default: [1].
//   - [WithPadding]: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a
//     count or a pair (before, after). Default: "SAME".
//   - [WithDilations]: The step within a window. Default: [1].
//   - [WithOutputSize]: The spatial sizes of the result, where strides leave a choice.
func (s *Scope) Conv1dTranspose(x Operand, filters Operand, options ...Attr) *Tensor {
	return s.run("conv1d_transpose", 1, []Operand{x, filters}, options)[0]
}

// Conv2d: Correlates [batch, height, width, in] with filters [height, width, in / groups, out].
//   - [WithStrides]: The step between windows. Default: [1].
//   - [WithPadding]: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a
//     count or a pair (before, after). Default: "SAME".
//   - [WithDilations]: The step within a window. Default: [1].
//   - [WithGroups]: Splits the channels into groups that do not mix. Default: 1.
func (s *Scope) Conv2d(x Operand, filters Operand, options ...Attr) *Tensor {
	return s.run("conv2d", 1, []Operand{x, filters}, options)[0]
}

// Conv2dTranspose: The transpose of conv2d with the same filters, which here read [height,
// width, out, in].
//   - [WithStrides]: The step between windows. Default: [1].
//   - [WithPadding]: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a
//     count or a pair (before, after). Default: "SAME".
//   - [WithDilations]: The step within a window. Default: [1].
//   - [WithOutputSize]: The spatial sizes of the result, where strides leave a choice.
func (s *Scope) Conv2dTranspose(x Operand, filters Operand, options ...Attr) *Tensor {
	return s.run("conv2d_transpose", 1, []Operand{x, filters}, options)[0]
}

// Copysign: The magnitude of x1 with the sign of x2, for each element.
func (s *Scope) Copysign(x1 Operand, x2 Operand) *Tensor {
	return s.run("copysign", 1, []Operand{x1, x2}, nil)[0]
}

// Cos: The cosine of each element.
func (s *Scope) Cos(x Operand) *Tensor {
	return s.run("cos", 1, []Operand{x}, nil)[0]
}

// Cosh: The hyperbolic cosine of each element.
func (s *Scope) Cosh(x Operand) *Tensor {
	return s.run("cosh", 1, []Operand{x}, nil)[0]
}

// CountNonzero: How many elements are not zero.
//   - [WithAxis]: The axes to reduce; by default, all of them.
//   - [WithKeepdims]: Keep the reduced axes, with size 1. Default: false.
func (s *Scope) CountNonzero(x Operand, options ...Attr) *Tensor {
	return s.run("count_nonzero", 1, []Operand{x}, options)[0]
}

// Cross: The cross products of vectors of length 3.
//   - [WithAxis]: The axis of the vectors, counted from the end. The other axes broadcast.
//     Default: -1.
func (s *Scope) Cross(x1 Operand, x2 Operand, options ...Attr) *Tensor {
	return s.run("cross", 1, []Operand{x1, x2}, options)[0]
}

// CumulativeProd: The running product along an axis. Its gradient never divides, so it is right
// at zeros.
//   - [WithAxis]: The axis to run along. Only a vector may leave it out.
//   - [WithDType]: The dtype to work in. By default, integers widen to 64 bits.
//   - [WithIncludeInitial]: Start with the total of no elements. Default: false.
func (s *Scope) CumulativeProd(x Operand, options ...Attr) *Tensor {
	return s.run("cumulative_prod", 1, []Operand{x}, options)[0]
}

// CumulativeSum: The running sum along an axis. It is carried with extra precision, so it does
// not drift.
//   - [WithAxis]: The axis to run along. Only a vector may leave it out.
//   - [WithDType]: The dtype to work in. By default, integers widen to 64 bits.
//   - [WithIncludeInitial]: Start with the total of no elements. Default: false.
func (s *Scope) CumulativeSum(x Operand, options ...Attr) *Tensor {
	return s.run("cumulative_sum", 1, []Operand{x}, options)[0]
}

// Det: The determinant of each matrix.
func (s *Scope) Det(x Operand) *Tensor {
	return s.run("det", 1, []Operand{x}, nil)[0]
}

// Diagonal: A diagonal of each matrix.
//   - [WithOffset]: Which diagonal; above the main one is positive. Default: 0.
func (s *Scope) Diagonal(x Operand, options ...Attr) *Tensor {
	return s.run("diagonal", 1, []Operand{x}, options)[0]
}

// Diff: The differences of neighbours along an axis. For bools, whether they differ.
//   - [WithAxis]: The axis to run along. Default: -1.
//   - [WithN]: How many times over, up to 1024. Default: 1.
func (s *Scope) Diff(x Operand, options ...Attr) *Tensor {
	return s.run("diff", 1, []Operand{x}, options)[0]
}

// DivNoNan: x1 / x2 for each element, and 0 where x2 is 0.
func (s *Scope) DivNoNan(x1 Operand, x2 Operand) *Tensor {
	return s.run("div_no_nan", 1, []Operand{x1, x2}, nil)[0]
}

// Divide: x1 / x2 for each element. Integers give the default float.
func (s *Scope) Divide(x1 Operand, x2 Operand) *Tensor {
	return s.run("divide", 1, []Operand{x1, x2}, nil)[0]
}

// Eig: The eigenvalues of each matrix, as complex numbers in no set order, and its eigenvectors
// as columns of length 1.
func (s *Scope) Eig(x Operand) (eigenvalues, eigenvectors *Tensor) {
	results := s.run("eig", 2, []Operand{x}, nil)
	return results[0], results[1]
}

// Eigh: The eigenvalues of each Hermitian matrix, ascending, from its lower triangle, and its
// eigenvectors as columns of length 1.
func (s *Scope) Eigh(x Operand) (eigenvalues, eigenvectors *Tensor) {
	results := s.run("eigh", 2, []Operand{x}, nil)
	return results[0], results[1]
}

// Eigvals: The eigenvalues of each matrix, as complex numbers in no set order.
func (s *Scope) Eigvals(x Operand) *Tensor {
	return s.run("eigvals", 1, []Operand{x}, nil)[0]
}

// Eigvalsh: The eigenvalues of each Hermitian matrix, ascending, from its lower triangle.
func (s *Scope) Eigvalsh(x Operand) *Tensor {
	return s.run("eigvalsh", 1, []Operand{x}, nil)[0]
}

// Einsum: A sum of products in Einstein's notation, as in NumPy.
//   - equation: The labels of each operand and of the result, as in "ij,jk->ik".
func (s *Scope) Einsum(operands []*Tensor, equation string) *Tensor {
	return s.run("einsum", 1, withTensors(nil, operands), []Attr{{"equation", equation}})[0]
}

// Elu: x where it is positive, and alpha * expm1(x) elsewhere.
//   - [WithAlpha]: The limit below zero, negated. Default: 1.
func (s *Scope) Elu(x Operand, options ...Attr) *Tensor {
	return s.run("elu", 1, []Operand{x}, options)[0]
}

// Embedding: The rows of table at ids. An id out of range is an error.
func (s *Scope) Embedding(table Operand, ids Operand) *Tensor {
	return s.run("embedding", 1, []Operand{table, ids}, nil)[0]
}

// Empty: A tensor of zeros.
//   - shape: The shape of the result.
//   - [WithDType]: By default, the default float.
func (s *Scope) Empty(shape []int, options ...Attr) *Tensor {
	return s.run("empty", 1, nil, append([]Attr{{"shape", list(shape)}}, options...))[0]
}

// EmptyLike: A tensor of zeros with the shape of x.
//   - [WithDType]: By default, that of x.
func (s *Scope) EmptyLike(x Operand, options ...Attr) *Tensor {
	return s.run("empty_like", 1, []Operand{x}, options)[0]
}

// EnsureShape: Checks a tensor's shape, and merges shape into what tracing knows of it.
//   - shape: The expected shape; null is any size or rank.
func (s *Scope) EnsureShape(x Operand, shape []int) *Tensor {
	return s.run("ensure_shape", 1, []Operand{x}, []Attr{{"shape", partialShape(shape)}})[0]
}

// Equal: Whether x1 == x2, for each element.
func (s *Scope) Equal(x1 Operand, x2 Operand) *Tensor {
	return s.run("equal", 1, []Operand{x1, x2}, nil)[0]
}

// Erf: The error function of each element.
func (s *Scope) Erf(x Operand) *Tensor {
	return s.run("erf", 1, []Operand{x}, nil)[0]
}

// Erfc: 1 - erf(x) for each element, accurate for large ones.
func (s *Scope) Erfc(x Operand) *Tensor {
	return s.run("erfc", 1, []Operand{x}, nil)[0]
}

// Exp: e to the power of each element.
func (s *Scope) Exp(x Operand) *Tensor {
	return s.run("exp", 1, []Operand{x}, nil)[0]
}

// ExpandDims: Inserts axes of size 1.
//   - [WithAxis]: Their positions in the result. Default: [0].
func (s *Scope) ExpandDims(x Operand, options ...Attr) *Tensor {
	return s.run("expand_dims", 1, []Operand{x}, options)[0]
}

// Expm1: exp(x) - 1 for each element, accurate near zero.
func (s *Scope) Expm1(x Operand) *Tensor {
	return s.run("expm1", 1, []Operand{x}, nil)[0]
}

// Eye: A matrix with ones on one diagonal and zeros elsewhere.
//   - nRows: The number of rows.
//   - [WithNCols]: By default, as many as there are rows.
//   - [WithK]: The diagonal: 0 is the main one, and 1 is above it. Default: 0.
//   - [WithDType]: By default, the default float.
func (s *Scope) Eye(nRows int, options ...Attr) *Tensor {
	return s.run("eye", 1, nil, append([]Attr{{"n_rows", nRows}}, options...))[0]
}

// Fft: The discrete Fourier transform, along one axis.
//   - [WithN]: The length of the whole signal; x is trimmed or padded to suit.
//   - [WithAxis]: The axis to transform. Default: -1.
//   - [WithNorm]: The direction that divides by the length; ortho shares it between both. One of
//     "backward", "ortho", "forward". Default: "backward".
func (s *Scope) Fft(x Operand, options ...Attr) *Tensor {
	return s.run("fft", 1, []Operand{x}, options)[0]
}

// Fftfreq: The frequency of each entry that fft gives.
//   - n: The length of the signal.
//   - [WithD]: The spacing of its samples. Default: 1.
//   - [WithDType]: By default, the default float.
func (s *Scope) Fftfreq(n int, options ...Attr) *Tensor {
	return s.run("fftfreq", 1, nil, append([]Attr{{"n", n}}, options...))[0]
}

// Fftn: The discrete Fourier transform, over several axes.
//   - [WithS]: The length along each axis; -1 keeps the size.
//   - [WithAxes]: By default, the last len(s), or all of them.
//   - [WithNorm]: The direction that divides by the length; ortho shares it between both. One of
//     "backward", "ortho", "forward". Default: "backward".
func (s *Scope) Fftn(x Operand, options ...Attr) *Tensor {
	return s.run("fftn", 1, []Operand{x}, options)[0]
}

// Fftshift: Moves the zero frequency to the middle.
//   - [WithAxes]: The axes to shift; by default, all.
func (s *Scope) Fftshift(x Operand, options ...Attr) *Tensor {
	return s.run("fftshift", 1, []Operand{x}, options)[0]
}

// Flip: Reverses the order of the elements along some axes.
//   - [WithAxis]: The axes; by default, all of them.
func (s *Scope) Flip(x Operand, options ...Attr) *Tensor {
	return s.run("flip", 1, []Operand{x}, options)[0]
}

// Floor: Rounds each element down to a whole number. The dtype stays.
func (s *Scope) Floor(x Operand) *Tensor {
	return s.run("floor", 1, []Operand{x}, nil)[0]
}

// FloorDivide: x1 // x2 for each element. Integer division by zero gives 0.
func (s *Scope) FloorDivide(x1 Operand, x2 Operand) *Tensor {
	return s.run("floor_divide", 1, []Operand{x1, x2}, nil)[0]
}

// Full: A tensor with one value everywhere.
//   - shape: The shape of the result.
//   - [WithDType]: By default, that of fill_value.
func (s *Scope) Full(shape []int, fillValue Operand, options ...Attr) *Tensor {
	return s.run("full", 1, []Operand{fillValue}, append([]Attr{{"shape", list(shape)}}, options...))[0]
}

// FullLike: A tensor with the shape of x and one value everywhere.
//   - [WithDType]: By default, that of x.
func (s *Scope) FullLike(x Operand, fillValue Operand, options ...Attr) *Tensor {
	return s.run("full_like", 1, []Operand{x, fillValue}, options)[0]
}

// Gelu: x times the standard normal distribution function at x.
//   - [WithApproximate]: Use the tanh formula, as GPT-2 does. Default: false.
func (s *Scope) Gelu(x Operand, options ...Attr) *Tensor {
	return s.run("gelu", 1, []Operand{x}, options)[0]
}

// Greater: Whether x1 > x2, for each element.
func (s *Scope) Greater(x1 Operand, x2 Operand) *Tensor {
	return s.run("greater", 1, []Operand{x1, x2}, nil)[0]
}

// GreaterEqual: Whether x1 >= x2, for each element.
func (s *Scope) GreaterEqual(x1 Operand, x2 Operand) *Tensor {
	return s.run("greater_equal", 1, []Operand{x1, x2}, nil)[0]
}

// Hfft: The real spectrum of a Hermitian signal's first half, along one axis.
//   - [WithN]: The length of the whole signal; x is trimmed or padded to suit.
//   - [WithAxis]: The axis to transform. Default: -1.
//   - [WithNorm]: The direction that divides by the length; ortho shares it between both. One of
//     "backward", "ortho", "forward". Default: "backward".
func (s *Scope) Hfft(x Operand, options ...Attr) *Tensor {
	return s.run("hfft", 1, []Operand{x}, options)[0]
}

// HuberLoss: For each element, half the squared error up to delta, and linear beyond.
//   - [WithDelta]: Where the loss turns linear. Default: 1.
func (s *Scope) HuberLoss(predictions Operand, targets Operand, options ...Attr) *Tensor {
	return s.run("huber_loss", 1, []Operand{predictions, targets}, options)[0]
}

// Hypot: sqrt(x1 ** 2 + x2 ** 2) for each element, without overflow. Its gradient at the origin
// is 0.
func (s *Scope) Hypot(x1 Operand, x2 Operand) *Tensor {
	return s.run("hypot", 1, []Operand{x1, x2}, nil)[0]
}

// Identity: A new tensor with the same values.
func (s *Scope) Identity(x Operand) *Tensor {
	return s.run("identity", 1, []Operand{x}, nil)[0]
}

// Ifft: The inverse discrete Fourier transform, along one axis.
//   - [WithN]: The length of the whole signal; x is trimmed or padded to suit.
//   - [WithAxis]: The axis to transform. Default: -1.
//   - [WithNorm]: The direction that divides by the length; ortho shares it between both. One of
//     "backward", "ortho", "forward". Default: "backward".
func (s *Scope) Ifft(x Operand, options ...Attr) *Tensor {
	return s.run("ifft", 1, []Operand{x}, options)[0]
}

// Ifftn: The inverse discrete Fourier transform, over several axes.
//   - [WithS]: The length along each axis; -1 keeps the size.
//   - [WithAxes]: By default, the last len(s), or all of them.
//   - [WithNorm]: The direction that divides by the length; ortho shares it between both. One of
//     "backward", "ortho", "forward". Default: "backward".
func (s *Scope) Ifftn(x Operand, options ...Attr) *Tensor {
	return s.run("ifftn", 1, []Operand{x}, options)[0]
}

// Ifftshift: Undoes fftshift.
//   - [WithAxes]: The axes to shift; by default, all.
func (s *Scope) Ifftshift(x Operand, options ...Attr) *Tensor {
	return s.run("ifftshift", 1, []Operand{x}, options)[0]
}

// Ihfft: The first half of the inverse transform of a real x, along one axis.
//   - [WithN]: The length of the whole signal; x is trimmed or padded to suit.
//   - [WithAxis]: The axis to transform. Default: -1.
//   - [WithNorm]: The direction that divides by the length; ortho shares it between both. One of
//     "backward", "ortho", "forward". Default: "backward".
func (s *Scope) Ihfft(x Operand, options ...Attr) *Tensor {
	return s.run("ihfft", 1, []Operand{x}, options)[0]
}

// Imag: The imaginary part of each element; 0 for a real one.
func (s *Scope) Imag(x Operand) *Tensor {
	return s.run("imag", 1, []Operand{x}, nil)[0]
}

// Index: x[key], by NumPy's rules.
//   - key: What stands between NumPy's brackets, such as 1:, nil, ..., ?. Each ? is the next of
//     indices: an int, an array of ints or a mask.
//   - [WithSize]: How many elements the masks pick. By default it is measured.
func (s *Scope) Index(x Operand, key string, indices []*Tensor, options ...Attr) *Tensor {
	return s.run("index", 1, withTensors([]Operand{x}, indices), append([]Attr{{"key", key}}, options...))[0]
}

// IndexPut: x as it would be after x[key] = value, by NumPy's rules.
//   - key: What stands between NumPy's brackets, such as 1:, nil, ..., ?. Each ? is the next of
//     indices: an int, an array of ints or a mask.
//   - [WithSize]: How many elements the masks pick. By default it is measured.
func (s *Scope) IndexPut(x Operand, key string, indices []*Tensor, value Operand, options ...Attr) *Tensor {
	return s.run("index_put", 1, withTensors([]Operand{x, value}, indices), append([]Attr{{"key", key}}, options...))[0]
}

// Inv: The inverse of each matrix. A singular matrix is an error.
func (s *Scope) Inv(x Operand) *Tensor {
	return s.run("inv", 1, []Operand{x}, nil)[0]
}

// Irfft: The real signal whose spectrum starts with x, along one axis.
//   - [WithN]: The length of the whole signal; x is trimmed or padded to suit.
//   - [WithAxis]: The axis to transform. Default: -1.
//   - [WithNorm]: The direction that divides by the length; ortho shares it between both. One of
//     "backward", "ortho", "forward". Default: "backward".
func (s *Scope) Irfft(x Operand, options ...Attr) *Tensor {
	return s.run("irfft", 1, []Operand{x}, options)[0]
}

// Irfftn: The real signal whose spectrum starts with x, over several axes.
//   - [WithS]: The length along each axis; -1 keeps the size.
//   - [WithAxes]: By default, the last len(s), or all of them.
//   - [WithNorm]: The direction that divides by the length; ortho shares it between both. One of
//     "backward", "ortho", "forward". Default: "backward".
func (s *Scope) Irfftn(x Operand, options ...Attr) *Tensor {
	return s.run("irfftn", 1, []Operand{x}, options)[0]
}

// Isfinite: Whether each element is neither infinite nor NaN.
func (s *Scope) Isfinite(x Operand) *Tensor {
	return s.run("isfinite", 1, []Operand{x}, nil)[0]
}

// Isin: Whether each element of x1 equals some element of x2.
//   - [WithInvert]: Ask whether it equals none. Default: false.
func (s *Scope) Isin(x1 Operand, x2 Operand, options ...Attr) *Tensor {
	return s.run("isin", 1, []Operand{x1, x2}, options)[0]
}

// Isinf: Whether each element is infinite.
func (s *Scope) Isinf(x Operand) *Tensor {
	return s.run("isinf", 1, []Operand{x}, nil)[0]
}

// Isnan: Whether each element is NaN.
func (s *Scope) Isnan(x Operand) *Tensor {
	return s.run("isnan", 1, []Operand{x}, nil)[0]
}

// LayerNorm: Gives each row mean 0 and variance 1, then multiplies by scale and adds offset.
//   - scale: If nil, 1.
//   - offset: If nil, 0.
//   - [WithAxis]: The axes to normalise over. Default: [-1].
//   - [WithEpsilon]: Added to the variance. Default: 0.00001.
func (s *Scope) LayerNorm(x Operand, scale Operand, offset Operand, options ...Attr) *Tensor {
	return s.run("layer_norm", 1, []Operand{x, orDefault(scale, 1), orDefault(offset, 0)}, options)[0]
}

// LeakyRelu: x where it is positive, and alpha * x elsewhere.
//   - [WithAlpha]: The slope below zero. Default: 0.2.
func (s *Scope) LeakyRelu(x Operand, options ...Attr) *Tensor {
	return s.run("leaky_relu", 1, []Operand{x}, options)[0]
}

// Less: Whether x1 < x2, for each element.
func (s *Scope) Less(x1 Operand, x2 Operand) *Tensor {
	return s.run("less", 1, []Operand{x1, x2}, nil)[0]
}

// LessEqual: Whether x1 <= x2, for each element.
func (s *Scope) LessEqual(x1 Operand, x2 Operand) *Tensor {
	return s.run("less_equal", 1, []Operand{x1, x2}, nil)[0]
}

// Linspace: num evenly spaced values from start to stop.
//   - num: The number of values.
//   - [WithDType]: By default, that of the ends, or the default float.
//   - [WithEndpoint]: Whether stop is the last value. Default: true.
func (s *Scope) Linspace(start Operand, stop Operand, num int, options ...Attr) *Tensor {
	return s.run("linspace", 1, []Operand{start, stop}, append([]Attr{{"num", num}}, options...))[0]
}

// Log: The natural logarithm of each element; NaN for a real one below zero.
func (s *Scope) Log(x Operand) *Tensor {
	return s.run("log", 1, []Operand{x}, nil)[0]
}

// Log10: The base-10 logarithm of each element.
func (s *Scope) Log10(x Operand) *Tensor {
	return s.run("log10", 1, []Operand{x}, nil)[0]
}

// Log1p: log(1 + x) for each element, accurate near zero.
func (s *Scope) Log1p(x Operand) *Tensor {
	return s.run("log1p", 1, []Operand{x}, nil)[0]
}

// Log2: The base-2 logarithm of each element.
func (s *Scope) Log2(x Operand) *Tensor {
	return s.run("log2", 1, []Operand{x}, nil)[0]
}

// LogSigmoid: log(sigmoid(x)), without underflow.
func (s *Scope) LogSigmoid(x Operand) *Tensor {
	return s.run("log_sigmoid", 1, []Operand{x}, nil)[0]
}

// LogSoftmax: The logarithm of softmax, without overflow or underflow.
//   - [WithAxis]: The axis of the classes. Default: [-1].
func (s *Scope) LogSoftmax(x Operand, options ...Attr) *Tensor {
	return s.run("log_softmax", 1, []Operand{x}, options)[0]
}

// Logaddexp: log(exp(x1) + exp(x2)) for each element, without overflow.
func (s *Scope) Logaddexp(x1 Operand, x2 Operand) *Tensor {
	return s.run("logaddexp", 1, []Operand{x1, x2}, nil)[0]
}

// LogicalAnd: The logical AND of each pair of elements.
func (s *Scope) LogicalAnd(x1 Operand, x2 Operand) *Tensor {
	return s.run("logical_and", 1, []Operand{x1, x2}, nil)[0]
}

// LogicalNot: The logical NOT of each element.
func (s *Scope) LogicalNot(x Operand) *Tensor {
	return s.run("logical_not", 1, []Operand{x}, nil)[0]
}

// LogicalOr: The logical OR of each pair of elements.
func (s *Scope) LogicalOr(x1 Operand, x2 Operand) *Tensor {
	return s.run("logical_or", 1, []Operand{x1, x2}, nil)[0]
}

// LogicalXor: The logical XOR of each pair of elements.
func (s *Scope) LogicalXor(x1 Operand, x2 Operand) *Tensor {
	return s.run("logical_xor", 1, []Operand{x1, x2}, nil)[0]
}

// Logsumexp: log(sum(exp(x))), without overflow.
//   - [WithAxis]: The axes to reduce; by default, all of them.
//   - [WithKeepdims]: Keep the reduced axes, with size 1. Default: false.
func (s *Scope) Logsumexp(x Operand, options ...Attr) *Tensor {
	return s.run("logsumexp", 1, []Operand{x}, options)[0]
}

// Matmul: The matrix product. Leading axes are a batch and broadcast; a vector is a row on the
// left and a column on the right.
func (s *Scope) Matmul(x1 Operand, x2 Operand) *Tensor {
	return s.run("matmul", 1, []Operand{x1, x2}, nil)[0]
}

// MatrixNorm: A norm of each matrix: Frobenius, nuclear, or the greatest or least column sum
// (1), singular value (2) or row sum (inf).
//   - [WithKeepdims]: Keep the reduced axes, with size 1. Default: false.
//   - [WithOrd]: Which norm. One of "1", "2", "fro", "nuc", "-1", "-2", "inf", "-inf". Default:
//     "fro".
func (s *Scope) MatrixNorm(x Operand, options ...Attr) *Tensor {
	return s.run("matrix_norm", 1, []Operand{x}, options)[0]
}

// MatrixPower: Each matrix multiplied by itself.
//   - n: The exponent. A negative one inverts first.
func (s *Scope) MatrixPower(x Operand, n int) *Tensor {
	return s.run("matrix_power", 1, []Operand{x}, []Attr{{"n", n}})[0]
}

// MatrixRank: How many singular values are not zero. Singular values up to rtol times the
// greatest count as zero; without it, max(M, N) times the dtype's epsilon, or float32's for a
// half float.
func (s *Scope) MatrixRank(x Operand, rtol []*Tensor) *Tensor {
	return s.run("matrix_rank", 1, withTensors([]Operand{x}, rtol), nil)[0]
}

// MatrixTranspose: Swaps the last two axes.
func (s *Scope) MatrixTranspose(x Operand) *Tensor {
	return s.run("matrix_transpose", 1, []Operand{x}, nil)[0]
}

// Max: The greatest element, or NaN if any is NaN. Ties share the gradient evenly.
//   - [WithAxis]: The axes to reduce; by default, all of them.
//   - [WithKeepdims]: Keep the reduced axes, with size 1. Default: false.
func (s *Scope) Max(x Operand, options ...Attr) *Tensor {
	return s.run("max", 1, []Operand{x}, options)[0]
}

// MaxPool1d: The greatest element of each window. In a tie the gradient goes to the first.
//   - window: The window's size.
//   - [WithStrides]: The step between windows; by default, their size.
//   - [WithPadding]: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a
//     count or a pair (before, after). Default: "VALID".
func (s *Scope) MaxPool1d(x Operand, window []int, options ...Attr) *Tensor {
	return s.run("max_pool1d", 1, []Operand{x}, append([]Attr{{"window", list(window)}}, options...))[0]
}

// MaxPool2d: The greatest element of each window. In a tie the gradient goes to the first.
//   - window: The window's size.
//   - [WithStrides]: The step between windows; by default, their size.
//   - [WithPadding]: "SAME", which puts an odd cell at the end; "VALID"; or for each axis a
//     count or a pair (before, after). Default: "VALID".
func (s *Scope) MaxPool2d(x Operand, window []int, options ...Attr) *Tensor {
	return s.run("max_pool2d", 1, []Operand{x}, append([]Attr{{"window", list(window)}}, options...))[0]
}

// Maximum: The greater of each pair of elements, or NaN if either is NaN. In a tie the gradient
// goes to x1.
func (s *Scope) Maximum(x1 Operand, x2 Operand) *Tensor {
	return s.run("maximum", 1, []Operand{x1, x2}, nil)[0]
}

// Mean: The arithmetic mean of the elements; NaN for none. Integers and bools give the default
// float.
//   - [WithAxis]: The axes to reduce; by default, all of them.
//   - [WithKeepdims]: Keep the reduced axes, with size 1. Default: false.
func (s *Scope) Mean(x Operand, options ...Attr) *Tensor {
	return s.run("mean", 1, []Operand{x}, options)[0]
}

// Meshgrid: Coordinate grids from coordinate vectors.
//   - [WithIndexing]: xy swaps the first two axes. One of "xy", "ij". Default: "xy".
func (s *Scope) Meshgrid(ctx context.Context, arrays []*Tensor, options ...Attr) ([]*Tensor, error) {
	return s.Op(ctx, "meshgrid", withTensors(nil, arrays), options...)
}

// Min: The least element, or NaN if any is NaN. Ties share the gradient evenly.
//   - [WithAxis]: The axes to reduce; by default, all of them.
//   - [WithKeepdims]: Keep the reduced axes, with size 1. Default: false.
func (s *Scope) Min(x Operand, options ...Attr) *Tensor {
	return s.run("min", 1, []Operand{x}, options)[0]
}

// Minimum: The lesser of each pair of elements, or NaN if either is NaN. In a tie the gradient
// goes to x1.
func (s *Scope) Minimum(x1 Operand, x2 Operand) *Tensor {
	return s.run("minimum", 1, []Operand{x1, x2}, nil)[0]
}

// Moments: The mean and the variance, for batch_norm.
//   - [WithAxis]: The axes to reduce; by default, all but the channels.
func (s *Scope) Moments(x Operand, options ...Attr) (mean, variance *Tensor) {
	results := s.run("moments", 2, []Operand{x}, options)
	return results[0], results[1]
}

// Moveaxis: Moves axes to new positions. The others keep their order.
//   - source: The axes to move.
//   - destination: Where each of them goes.
func (s *Scope) Moveaxis(x Operand, source []int, destination []int) *Tensor {
	return s.run("moveaxis", 1, []Operand{x}, []Attr{{"source", list(source)}, {"destination", list(destination)}})[0]
}

// Multiply: x1 * x2 for each element.
func (s *Scope) Multiply(x1 Operand, x2 Operand) *Tensor {
	return s.run("multiply", 1, []Operand{x1, x2}, nil)[0]
}

// Negative: -x for each element.
func (s *Scope) Negative(x Operand) *Tensor {
	return s.run("negative", 1, []Operand{x}, nil)[0]
}

// Nextafter: The next float after x1 in the direction of x2, for each element.
func (s *Scope) Nextafter(x1 Operand, x2 Operand) *Tensor {
	return s.run("nextafter", 1, []Operand{x1, x2}, nil)[0]
}

// Nonzero: The indices of the elements that are not zero, in row-major order: one vector for
// each axis.
//   - [WithSize]: A fixed length, reached by cutting or by adding zeros. By default it is
//     measured.
func (s *Scope) Nonzero(ctx context.Context, x Operand, options ...Attr) ([]*Tensor, error) {
	return s.Op(ctx, "nonzero", []Operand{x}, options...)
}

// NotEqual: Whether x1 != x2, for each element.
func (s *Scope) NotEqual(x1 Operand, x2 Operand) *Tensor {
	return s.run("not_equal", 1, []Operand{x1, x2}, nil)[0]
}

// OneHot: For each index, a vector that is 1 there and 0 elsewhere. An index out of range is an
// error.
//   - numClasses: The length of the vectors.
//   - [WithAxis]: Their axis in the result. Default: -1.
//   - [WithDType]: By default, the default float.
func (s *Scope) OneHot(indices Operand, numClasses int, options ...Attr) *Tensor {
	return s.run("one_hot", 1, []Operand{indices}, append([]Attr{{"num_classes", numClasses}}, options...))[0]
}

// Ones: A tensor of ones.
//   - shape: The shape of the result.
//   - [WithDType]: By default, the default float.
func (s *Scope) Ones(shape []int, options ...Attr) *Tensor {
	return s.run("ones", 1, nil, append([]Attr{{"shape", list(shape)}}, options...))[0]
}

// OnesLike: A tensor of ones with the shape of x.
//   - [WithDType]: By default, that of x.
func (s *Scope) OnesLike(x Operand, options ...Attr) *Tensor {
	return s.run("ones_like", 1, []Operand{x}, options)[0]
}

// Outer: The matrix of the products of each element of one vector with each of another.
func (s *Scope) Outer(x1 Operand, x2 Operand) *Tensor {
	return s.run("outer", 1, []Operand{x1, x2}, nil)[0]
}

// Pad: Extends a tensor at both ends of each axis, as NumPy's pad does.
//   - before: The width at the start: one for all axes, or one for each.
//   - after: The width at the end, likewise.
//   - [WithMode]: Where the new elements come from. One of "constant", "edge", "reflect",
//     "symmetric", "wrap". Default: "constant".
func (s *Scope) Pad(x Operand, constantValues Operand, before []int, after []int, options ...Attr) *Tensor {
	return s.run("pad", 1, []Operand{x, constantValues}, append([]Attr{{"before", list(before)}, {"after", list(after)}}, options...))[0]
}

// PermuteDims: Reorders the axes.
//   - axes: For each axis of the result, the axis of x that it takes.
func (s *Scope) PermuteDims(x Operand, axes []int) *Tensor {
	return s.run("permute_dims", 1, []Operand{x}, []Attr{{"axes", list(axes)}})[0]
}

// Pinv: The Moore-Penrose pseudo-inverse of each matrix. Singular values up to rtol times the
// greatest count as zero; without it, max(M, N) times the dtype's epsilon, or float32's for a
// half float.
func (s *Scope) Pinv(x Operand, rtol []*Tensor) *Tensor {
	return s.run("pinv", 1, withTensors([]Operand{x}, rtol), nil)[0]
}

// Positive: +x for each element.
func (s *Scope) Positive(x Operand) *Tensor {
	return s.run("positive", 1, []Operand{x}, nil)[0]
}

// Pow: x1 ** x2 for each element. An integer to a negative power is truncated, mostly to 0.
func (s *Scope) Pow(x1 Operand, x2 Operand) *Tensor {
	return s.run("pow", 1, []Operand{x1, x2}, nil)[0]
}

// Prod: The product of the elements.
//   - [WithAxis]: The axes to reduce; by default, all of them.
//   - [WithDType]: The dtype to work in. By default, integers widen to 64 bits.
//   - [WithKeepdims]: Keep the reduced axes, with size 1. Default: false.
func (s *Scope) Prod(x Operand, options ...Attr) *Tensor {
	return s.run("prod", 1, []Operand{x}, options)[0]
}

// Qr: Q with orthonormal columns and upper triangular R, with Q @ R = x.
//   - [WithMode]: complete makes Q square. One of "reduced", "complete". Default: "reduced".
func (s *Scope) Qr(x Operand, options ...Attr) (q, r *Tensor) {
	results := s.run("qr", 2, []Operand{x}, options)
	return results[0], results[1]
}

// RandomCategorical: For each row of logits, an index drawn with the probabilities that softmax
// gives.
func (s *Scope) RandomCategorical(state Operand, logits Operand) (values, stateOut *Tensor) {
	results := s.run("random_categorical", 2, []Operand{state, logits}, nil)
	return results[0], results[1]
}

// RandomDropout: Zeroes each element with probability rate, and scales the rest to keep the
// mean.
func (s *Scope) RandomDropout(state Operand, x Operand, rate Operand) (values, stateOut *Tensor) {
	results := s.run("random_dropout", 2, []Operand{state, x, rate}, nil)
	return results[0], results[1]
}

// RandomIntegers: Integers spread evenly from low up to, and not including, high. A range that
// is empty, or leaves the dtype, is an error.
//   - shape: The shape of the result.
//   - [WithDType]: An integer dtype. Default: "int64".
func (s *Scope) RandomIntegers(state Operand, low Operand, high Operand, shape []int, options ...Attr) (values, stateOut *Tensor) {
	results := s.run("random_integers", 2, []Operand{state, low, high}, append([]Attr{{"shape", list(shape)}}, options...))
	return results[0], results[1]
}

// RandomNormal: Normally distributed floats, by the Box-Muller transform.
//   - shape: The shape of the result.
//   - [WithDType]: By default, the default float.
func (s *Scope) RandomNormal(state Operand, mean Operand, stddev Operand, shape []int, options ...Attr) (values, stateOut *Tensor) {
	results := s.run("random_normal", 2, []Operand{state, mean, stddev}, append([]Attr{{"shape", list(shape)}}, options...))
	return results[0], results[1]
}

// RandomPermutation: The integers below the length of the vector like, in random order.
func (s *Scope) RandomPermutation(state Operand, like Operand) (values, stateOut *Tensor) {
	results := s.run("random_permutation", 2, []Operand{state, like}, nil)
	return results[0], results[1]
}

// RandomShuffle: The rows of x, in random order.
func (s *Scope) RandomShuffle(state Operand, x Operand) (values, stateOut *Tensor) {
	results := s.run("random_shuffle", 2, []Operand{state, x}, nil)
	return results[0], results[1]
}

// RandomUniform: Floats spread evenly from low up to, and not including, high.
//   - shape: The shape of the result.
//   - [WithDType]: By default, the default float.
func (s *Scope) RandomUniform(state Operand, low Operand, high Operand, shape []int, options ...Attr) (values, stateOut *Tensor) {
	results := s.run("random_uniform", 2, []Operand{state, low, high}, append([]Attr{{"shape", list(shape)}}, options...))
	return results[0], results[1]
}

// Real: The real part of each element.
func (s *Scope) Real(x Operand) *Tensor {
	return s.run("real", 1, []Operand{x}, nil)[0]
}

// Reciprocal: 1 / x for each element.
func (s *Scope) Reciprocal(x Operand) *Tensor {
	return s.run("reciprocal", 1, []Operand{x}, nil)[0]
}

// Relu: maximum(x, 0) for each element. Its gradient at 0 is 0.
func (s *Scope) Relu(x Operand) *Tensor {
	return s.run("relu", 1, []Operand{x}, nil)[0]
}

// Relu6: x clipped to the range 0 to 6.
func (s *Scope) Relu6(x Operand) *Tensor {
	return s.run("relu6", 1, []Operand{x}, nil)[0]
}

// Remainder: x1 % x2 for each element, with the sign of x2. Integer division by zero leaves 0.
func (s *Scope) Remainder(x1 Operand, x2 Operand) *Tensor {
	return s.run("remainder", 1, []Operand{x1, x2}, nil)[0]
}

// Repeat: Repeats each element as often as its entry in repeats says.
//   - [WithAxis]: The axis to repeat along; by default, the flattened tensor.
//   - [WithSize]: The sum of the repeats; by default, measured.
func (s *Scope) Repeat(x Operand, repeats Operand, options ...Attr) *Tensor {
	return s.run("repeat", 1, []Operand{x, repeats}, options)[0]
}

// RepeatEach: Repeats every element the same number of times.
//   - repeats: How often.
//   - [WithAxis]: The axis to repeat along; by default, the flattened tensor.
func (s *Scope) RepeatEach(x Operand, repeats int, options ...Attr) *Tensor {
	return s.run("repeat_each", 1, []Operand{x}, append([]Attr{{"repeats", repeats}}, options...))[0]
}

// Reshape: The same elements, in row-major order, under a new shape.
//   - shape: The new shape. One size may be -1, to be worked out.
//   - [WithCopy]: Has no effect, since tensors are immutable.
func (s *Scope) Reshape(x Operand, shape []int, options ...Attr) *Tensor {
	return s.run("reshape", 1, []Operand{x}, append([]Attr{{"shape", list(shape)}}, options...))[0]
}

// Rfft: The first half of the transform of a real signal, along one axis.
//   - [WithN]: The length of the whole signal; x is trimmed or padded to suit.
//   - [WithAxis]: The axis to transform. Default: -1.
//   - [WithNorm]: The direction that divides by the length; ortho shares it between both. One of
//     "backward", "ortho", "forward". Default: "backward".
func (s *Scope) Rfft(x Operand, options ...Attr) *Tensor {
	return s.run("rfft", 1, []Operand{x}, options)[0]
}

// Rfftfreq: The frequency of each entry that rfft gives.
//   - n: The length of the signal.
//   - [WithD]: The spacing of its samples. Default: 1.
//   - [WithDType]: By default, the default float.
func (s *Scope) Rfftfreq(n int, options ...Attr) *Tensor {
	return s.run("rfftfreq", 1, nil, append([]Attr{{"n", n}}, options...))[0]
}

// Rfftn: The first half of the transform of a real signal, over several axes.
//   - [WithS]: The length along each axis; -1 keeps the size.
//   - [WithAxes]: By default, the last len(s), or all of them.
//   - [WithNorm]: The direction that divides by the length; ortho shares it between both. One of
//     "backward", "ortho", "forward". Default: "backward".
func (s *Scope) Rfftn(x Operand, options ...Attr) *Tensor {
	return s.run("rfftn", 1, []Operand{x}, options)[0]
}

// RmsNorm: Divides each row by its root mean square, then multiplies by scale.
//   - scale: If nil, 1.
//   - [WithAxis]: The axes to normalise over. Default: [-1].
//   - [WithEpsilon]: Added to the variance. Default: 0.00001.
func (s *Scope) RmsNorm(x Operand, scale Operand, options ...Attr) *Tensor {
	return s.run("rms_norm", 1, []Operand{x, orDefault(scale, 1)}, options)[0]
}

// Roll: Shifts elements along some axes. Those that fall off the end come back at the start.
//   - shift: How far: one number for all of the axes, or one for each.
//   - [WithAxis]: The axes; by default, the flattened tensor.
func (s *Scope) Roll(x Operand, shift []int, options ...Attr) *Tensor {
	return s.run("roll", 1, []Operand{x}, append([]Attr{{"shift", list(shift)}}, options...))[0]
}

// Round: Rounds each element to the nearest whole number, with ties to even. The dtype stays.
func (s *Scope) Round(x Operand) *Tensor {
	return s.run("round", 1, []Operand{x}, nil)[0]
}

// Rsqrt: 1 / sqrt(x) for each element.
func (s *Scope) Rsqrt(x Operand) *Tensor {
	return s.run("rsqrt", 1, []Operand{x}, nil)[0]
}

// ScaledDotProductAttention: softmax(query @ key.mT * scale) @ value on [..., length, depth]. A
// bool mask is true, and an integer one 1, where a query may look; a float one is added to the
// scores. A query that may look nowhere gives zeros.
//   - mask: If nil, true.
//   - [WithCausal]: Hide later keys. The last query lines up with the last key, as a cache of
//     keys needs. Default: false.
//   - [WithScale]: By default, 1 / sqrt(depth).
func (s *Scope) ScaledDotProductAttention(query Operand, key Operand, value Operand, mask Operand, options ...Attr) *Tensor {
	return s.run("scaled_dot_product_attention", 1, []Operand{query, key, value, orDefault(mask, true)}, options)[0]
}

// Scatter: x with updates in the places that take would read. They broadcast, and take the dtype
// of x.
//   - [WithAxis]: The axis to index. Default: 0.
//   - [WithMode]: Replace, the last of repeated indices winning, or add them all. One of "set",
//     "add". Default: "set".
func (s *Scope) Scatter(x Operand, indices Operand, updates Operand, options ...Attr) *Tensor {
	return s.run("scatter", 1, []Operand{x, indices, updates}, options)[0]
}

// Searchsorted: Where each element of x2 would go in the ascending vector x1.
//   - [WithSide]: Before or after its equals. One of "left", "right". Default: "left".
func (s *Scope) Searchsorted(x1 Operand, x2 Operand, options ...Attr) *Tensor {
	return s.run("searchsorted", 1, []Operand{x1, x2}, options)[0]
}

// SegmentSum: Sums the rows of x that have the same id. Ids may come in any order, and one out
// of range is an error.
//   - numSegments: The number of rows in the result.
func (s *Scope) SegmentSum(x Operand, segmentIds Operand, numSegments int) *Tensor {
	return s.run("segment_sum", 1, []Operand{x, segmentIds}, []Attr{{"num_segments", numSegments}})[0]
}

// Selu: The self-normalising, scaled elu.
func (s *Scope) Selu(x Operand) *Tensor {
	return s.run("selu", 1, []Operand{x}, nil)[0]
}

// SgdStep: A step of gradient descent with momentum: velocity = momentum * velocity + gradient.
//   - [WithMomentum]: How much of the velocity is kept. Default: 0.
//   - [WithNesterov]: Look one step ahead. Default: false.
//   - [WithWeightDecay]: This much of the parameter is added to its gradient. Default: 0.
func (s *Scope) SgdStep(parameter Operand, gradient Operand, velocity Operand, lr Operand, options ...Attr) (parameterOut, velocityOut *Tensor) {
	results := s.run("sgd_step", 2, []Operand{parameter, gradient, velocity, lr}, options)
	return results[0], results[1]
}

// Shape: The sizes of x as an int64 vector, even those that are unknown while tracing.
func (s *Scope) Shape(x Operand) *Tensor {
	return s.run("shape", 1, []Operand{x}, nil)[0]
}

// Sigmoid: 1 / (1 + exp(-x)) for each element, without overflow.
func (s *Scope) Sigmoid(x Operand) *Tensor {
	return s.run("sigmoid", 1, []Operand{x}, nil)[0]
}

// SigmoidCrossEntropy: For each element, the binary cross-entropy of a logit with the
// probability in labels.
func (s *Scope) SigmoidCrossEntropy(logits Operand, labels Operand) *Tensor {
	return s.run("sigmoid_cross_entropy", 1, []Operand{logits, labels}, nil)[0]
}

// Sign: x / abs(x) for each element, and 0 at 0.
func (s *Scope) Sign(x Operand) *Tensor {
	return s.run("sign", 1, []Operand{x}, nil)[0]
}

// Signbit: Whether each element has its sign bit set, as -0 has.
func (s *Scope) Signbit(x Operand) *Tensor {
	return s.run("signbit", 1, []Operand{x}, nil)[0]
}

// Silu: x * sigmoid(x), also called swish.
func (s *Scope) Silu(x Operand) *Tensor {
	return s.run("silu", 1, []Operand{x}, nil)[0]
}

// Sin: The sine of each element.
func (s *Scope) Sin(x Operand) *Tensor {
	return s.run("sin", 1, []Operand{x}, nil)[0]
}

// Sinh: The hyperbolic sine of each element.
func (s *Scope) Sinh(x Operand) *Tensor {
	return s.run("sinh", 1, []Operand{x}, nil)[0]
}

// Slice: Python slices with fixed bounds. They work on axes of unknown size.
//   - axes: The axes to slice.
//   - starts: For each of them, the first index, as in a Python slice.
//   - stops: For each of them, the index to stop before.
//   - steps: For each of them, the step, which must not be 0.
func (s *Scope) Slice(x Operand, axes []int, starts []int, stops []int, steps []int) *Tensor {
	return s.run("slice", 1, []Operand{x}, []Attr{{"axes", list(axes)}, {"starts", sliceBounds(starts)}, {"stops", sliceBounds(stops)}, {"steps", list(steps)}})[0]
}

// SliceAt: A slice of one axis whose start is data, so that moving it needs no new signature.
//   - axis: The axis to slice.
//   - length: The number of entries to take.
//   - [WithStep]: The step between them. Default: 1.
func (s *Scope) SliceAt(x Operand, start Operand, axis int, length int, options ...Attr) *Tensor {
	return s.run("slice_at", 1, []Operand{x, start}, append([]Attr{{"axis", axis}, {"length", length}}, options...))[0]
}

// Slogdet: The sign of each determinant and the logarithm of its magnitude: 0 and -inf if it is
// singular.
func (s *Scope) Slogdet(x Operand) (sign, logabsdet *Tensor) {
	results := s.run("slogdet", 2, []Operand{x}, nil)
	return results[0], results[1]
}

// Softmax: Turns logits into probabilities: exp(x) / sum(exp(x)), without overflow.
//   - [WithAxis]: The axis of the classes. Default: [-1].
func (s *Scope) Softmax(x Operand, options ...Attr) *Tensor {
	return s.run("softmax", 1, []Operand{x}, options)[0]
}

// SoftmaxCrossEntropy: For each row of logits, the cross-entropy with the probabilities in
// labels.
func (s *Scope) SoftmaxCrossEntropy(logits Operand, labels Operand) *Tensor {
	return s.run("softmax_cross_entropy", 1, []Operand{logits, labels}, nil)[0]
}

// Softplus: log(1 + exp(x)), without overflow.
func (s *Scope) Softplus(x Operand) *Tensor {
	return s.run("softplus", 1, []Operand{x}, nil)[0]
}

// Solve: Solves x1 @ x = x2, where x2 is a stack of matrices or one vector. A singular matrix is
// an error.
func (s *Scope) Solve(x1 Operand, x2 Operand) *Tensor {
	return s.run("solve", 1, []Operand{x1, x2}, nil)[0]
}

// Sort: Sorts along an axis. NaNs come last in either direction.
//   - [WithAxis]: The axis to work along. Default: -1.
//   - [WithDescending]: Put the greatest first. Default: false.
//   - [WithStable]: Has no effect, since ties always keep their order. Default: true.
func (s *Scope) Sort(x Operand, options ...Attr) *Tensor {
	return s.run("sort", 1, []Operand{x}, options)[0]
}

// SparseSoftmaxCrossEntropy: For each row of logits, the negative log-probability of its label.
// A label out of range is an error.
func (s *Scope) SparseSoftmaxCrossEntropy(logits Operand, labels Operand) *Tensor {
	return s.run("sparse_softmax_cross_entropy", 1, []Operand{logits, labels}, nil)[0]
}

// Sqrt: The square root of each element; NaN for a real one below zero.
func (s *Scope) Sqrt(x Operand) *Tensor {
	return s.run("sqrt", 1, []Operand{x}, nil)[0]
}

// Square: x * x for each element.
func (s *Scope) Square(x Operand) *Tensor {
	return s.run("square", 1, []Operand{x}, nil)[0]
}

// SquaredError: (predictions - targets) ** 2 for each element.
func (s *Scope) SquaredError(predictions Operand, targets Operand) *Tensor {
	return s.run("squared_error", 1, []Operand{predictions, targets}, nil)[0]
}

// Squeeze: Removes axes of size 1.
//   - axis: The axes to remove.
func (s *Scope) Squeeze(x Operand, axis []int) *Tensor {
	return s.run("squeeze", 1, []Operand{x}, []Attr{{"axis", list(axis)}})[0]
}

// Stack: Joins tensors of one shape along a new axis.
//   - [WithAxis]: Its position in the result. Default: 0.
func (s *Scope) Stack(arrays []*Tensor, options ...Attr) *Tensor {
	return s.run("stack", 1, withTensors(nil, arrays), options)[0]
}

// Std: The square root of the variance, with gradient 0 where it is 0. It is NaN unless there
// are more elements than correction.
//   - [WithAxis]: The axes to reduce; by default, all of them.
//   - [WithCorrection]: Taken from the count; 1 is Bessel's. Default: 0.
//   - [WithKeepdims]: Keep the reduced axes, with size 1. Default: false.
func (s *Scope) Std(x Operand, options ...Attr) *Tensor {
	return s.run("std", 1, []Operand{x}, options)[0]
}

// StopGradient: The same values, treated as a constant by every tape.
func (s *Scope) StopGradient(x Operand) *Tensor {
	return s.run("stop_gradient", 1, []Operand{x}, nil)[0]
}

// Subtract: x1 - x2 for each element.
func (s *Scope) Subtract(x1 Operand, x2 Operand) *Tensor {
	return s.run("subtract", 1, []Operand{x1, x2}, nil)[0]
}

// Sum: The sum of the elements.
//   - [WithAxis]: The axes to reduce; by default, all of them.
//   - [WithDType]: The dtype to work in. By default, integers widen to 64 bits.
//   - [WithKeepdims]: Keep the reduced axes, with size 1. Default: false.
func (s *Scope) Sum(x Operand, options ...Attr) *Tensor {
	return s.run("sum", 1, []Operand{x}, options)[0]
}

// Svd: The singular values S, descending, and orthonormal U and Vh, with (U * S) @ Vh = x.
//   - [WithFullMatrices]: Make U and Vh square. Default: true.
func (s *Scope) Svd(x Operand, options ...Attr) (u, sOut, vh *Tensor) {
	results := s.run("svd", 3, []Operand{x}, options)
	return results[0], results[1], results[2]
}

// Svdvals: The singular values of each matrix, descending.
func (s *Scope) Svdvals(x Operand) *Tensor {
	return s.run("svdvals", 1, []Operand{x}, nil)[0]
}

// Take: The entries at indices along an axis. Negative indices count from the end, and one out
// of range is an error.
//   - [WithAxis]: The axis to index. Only a vector may leave it out.
func (s *Scope) Take(x Operand, indices Operand, options ...Attr) *Tensor {
	return s.run("take", 1, []Operand{x, indices}, options)[0]
}

// TakeAlongAxis: The entries at indices in each row along an axis. The other axes broadcast.
//   - [WithAxis]: The axis to work along. Default: -1.
func (s *Scope) TakeAlongAxis(x Operand, indices Operand, options ...Attr) *Tensor {
	return s.run("take_along_axis", 1, []Operand{x, indices}, options)[0]
}

// Tan: The tangent of each element.
func (s *Scope) Tan(x Operand) *Tensor {
	return s.run("tan", 1, []Operand{x}, nil)[0]
}

// Tanh: The hyperbolic tangent of each element.
func (s *Scope) Tanh(x Operand) *Tensor {
	return s.run("tanh", 1, []Operand{x}, nil)[0]
}

// Tensordot: Sums products over pairs of axes. The result has the other axes of x1, then those
// of x2.
//   - axes1: The axes of x1 to sum over.
//   - axes2: Their partners in x2.
func (s *Scope) Tensordot(x1 Operand, x2 Operand, axes1 []int, axes2 []int) *Tensor {
	return s.run("tensordot", 1, []Operand{x1, x2}, []Attr{{"axes1", list(axes1)}, {"axes2", list(axes2)}})[0]
}

// Tile: Repeats the whole tensor along each axis.
//   - repetitions: How often, for each of the last axes.
func (s *Scope) Tile(x Operand, repetitions []int) *Tensor {
	return s.run("tile", 1, []Operand{x}, []Attr{{"repetitions", list(repetitions)}})[0]
}

// TopK: The k greatest elements along an axis, greatest first. NaN counts as the greatest, and a
// tie goes to the lower index.
//   - k: How many to take.
//   - [WithAxis]: The axis to work along. Default: -1.
func (s *Scope) TopK(x Operand, k int, options ...Attr) (values, indices *Tensor) {
	results := s.run("top_k", 2, []Operand{x}, append([]Attr{{"k", k}}, options...))
	return results[0], results[1]
}

// Trace: The sum of a diagonal of each matrix.
//   - [WithOffset]: Which diagonal; above the main one is positive. Default: 0.
//   - [WithDType]: The dtype to work in. By default, integers widen to 64 bits.
func (s *Scope) Trace(x Operand, options ...Attr) *Tensor {
	return s.run("trace", 1, []Operand{x}, options)[0]
}

// Tril: Zeroes what lies above diagonal k of each matrix.
//   - [WithK]: The diagonal: 0 is the main one, and 1 is above it. Default: 0.
func (s *Scope) Tril(x Operand, options ...Attr) *Tensor {
	return s.run("tril", 1, []Operand{x}, options)[0]
}

// Triu: Zeroes what lies below diagonal k of each matrix.
//   - [WithK]: The diagonal: 0 is the main one, and 1 is above it. Default: 0.
func (s *Scope) Triu(x Operand, options ...Attr) *Tensor {
	return s.run("triu", 1, []Operand{x}, options)[0]
}

// Trunc: Rounds each element toward zero. The dtype stays.
func (s *Scope) Trunc(x Operand) *Tensor {
	return s.run("trunc", 1, []Operand{x}, nil)[0]
}

// UniqueAll: The distinct elements in ascending order, where each first occurs in the flattened
// x, the place of each element of x among them, and how often each occurs.
//   - [WithSize]: A fixed length, reached by cutting or by adding zeros. By default it is
//     measured.
func (s *Scope) UniqueAll(x Operand, options ...Attr) (values, indices, inverseIndices, counts *Tensor) {
	results := s.run("unique_all", 4, []Operand{x}, options)
	return results[0], results[1], results[2], results[3]
}

// UniqueCounts: The distinct elements in ascending order, and how often each occurs.
//   - [WithSize]: A fixed length, reached by cutting or by adding zeros. By default it is
//     measured.
func (s *Scope) UniqueCounts(x Operand, options ...Attr) (values, counts *Tensor) {
	results := s.run("unique_counts", 2, []Operand{x}, options)
	return results[0], results[1]
}

// UniqueInverse: The distinct elements in ascending order, and the place of each element of x
// among them.
//   - [WithSize]: A fixed length, reached by cutting or by adding zeros. By default it is
//     measured.
func (s *Scope) UniqueInverse(x Operand, options ...Attr) (values, inverseIndices *Tensor) {
	results := s.run("unique_inverse", 2, []Operand{x}, options)
	return results[0], results[1]
}

// UniqueValues: The distinct elements in ascending order. Each NaN is distinct, and they come
// last.
//   - [WithSize]: A fixed length, reached by cutting or by adding zeros. By default it is
//     measured.
func (s *Scope) UniqueValues(x Operand, options ...Attr) *Tensor {
	return s.run("unique_values", 1, []Operand{x}, options)[0]
}

// Unstack: Splits a tensor into its slices along an axis, whose size must be known.
//   - [WithAxis]: The axis to remove. Default: 0.
func (s *Scope) Unstack(ctx context.Context, x Operand, options ...Attr) ([]*Tensor, error) {
	return s.Op(ctx, "unstack", []Operand{x}, options...)
}

// Var: The mean squared distance from the mean. It is NaN unless there are more elements than
// correction.
//   - [WithAxis]: The axes to reduce; by default, all of them.
//   - [WithCorrection]: Taken from the count; 1 is Bessel's. Default: 0.
//   - [WithKeepdims]: Keep the reduced axes, with size 1. Default: false.
func (s *Scope) Var(x Operand, options ...Attr) *Tensor {
	return s.run("var", 1, []Operand{x}, options)[0]
}

// Vecdot: The dot products of vectors, with x1 conjugated.
//   - [WithAxis]: The axis of the vectors, counted from the end. The other axes broadcast.
//     Default: -1.
func (s *Scope) Vecdot(x1 Operand, x2 Operand, options ...Attr) *Tensor {
	return s.run("vecdot", 1, []Operand{x1, x2}, options)[0]
}

// VectorNorm: sum(abs(x) ** ord) ** (1 / ord), and its limits.
//   - [WithAxis]: The axes to reduce; by default, all of them.
//   - [WithKeepdims]: Keep the reduced axes, with size 1. Default: false.
//   - [WithOrd]: The order. It may be infinite; 0 counts the nonzeros. Default: 2.
func (s *Scope) VectorNorm(x Operand, options ...Attr) *Tensor {
	return s.run("vector_norm", 1, []Operand{x}, options)[0]
}

// Where: Takes x1 where condition is true and x2 elsewhere.
func (s *Scope) Where(condition Operand, x1 Operand, x2 Operand) *Tensor {
	return s.run("where", 1, []Operand{condition, x1, x2}, nil)[0]
}

// Zeros: A tensor of zeros.
//   - shape: The shape of the result.
//   - [WithDType]: By default, the default float.
func (s *Scope) Zeros(shape []int, options ...Attr) *Tensor {
	return s.run("zeros", 1, nil, append([]Attr{{"shape", list(shape)}}, options...))[0]
}

// ZerosLike: A tensor of zeros with the shape of x.
//   - [WithDType]: By default, that of x.
func (s *Scope) ZerosLike(x Operand, options ...Attr) *Tensor {
	return s.run("zeros_like", 1, []Operand{x}, options)[0]
}

// Categorical: For each row of logits, an index drawn with the probabilities that softmax gives.
// It draws from the session's stream; see [Scope.Seed].
func (s *Scope) Categorical(logits Operand) *Tensor {
	return s.run("random_categorical", 1, []Operand{logits}, nil)[0]
}

// Dropout: Zeroes each element with probability rate, and scales the rest to keep the mean. It
// draws from the session's stream; see [Scope.Seed].
func (s *Scope) Dropout(x Operand, rate Operand) *Tensor {
	return s.run("random_dropout", 1, []Operand{x, rate}, nil)[0]
}

// Integers: Integers spread evenly from low up to, and not including, high. A range that is
// empty, or leaves the dtype, is an error. It draws from the session's stream; see [Scope.Seed].
//   - shape: The shape of the result.
//   - [WithDType]: An integer dtype. Default: "int64".
func (s *Scope) Integers(low Operand, high Operand, shape []int, options ...Attr) *Tensor {
	return s.run("random_integers", 1, []Operand{low, high}, append([]Attr{{"shape", list(shape)}}, options...))[0]
}

// Normal: Normally distributed floats, by the Box-Muller transform. It draws from the session's
// stream; see [Scope.Seed].
//   - shape: The shape of the result.
//   - [WithDType]: By default, the default float.
func (s *Scope) Normal(mean Operand, stddev Operand, shape []int, options ...Attr) *Tensor {
	return s.run("random_normal", 1, []Operand{mean, stddev}, append([]Attr{{"shape", list(shape)}}, options...))[0]
}

// Permutation: The integers below the length of the vector like, in random order. It draws from
// the session's stream; see [Scope.Seed].
func (s *Scope) Permutation(like Operand) *Tensor {
	return s.run("random_permutation", 1, []Operand{like}, nil)[0]
}

// Shuffle: The rows of x, in random order. It draws from the session's stream; see [Scope.Seed].
func (s *Scope) Shuffle(x Operand) *Tensor {
	return s.run("random_shuffle", 1, []Operand{x}, nil)[0]
}

// Uniform: Floats spread evenly from low up to, and not including, high. It draws from the
// session's stream; see [Scope.Seed].
//   - shape: The shape of the result.
//   - [WithDType]: By default, the default float.
func (s *Scope) Uniform(low Operand, high Operand, shape []int, options ...Attr) *Tensor {
	return s.run("random_uniform", 1, []Operand{low, high}, append([]Attr{{"shape", list(shape)}}, options...))[0]
}
