// Code generated from the op table by `npm run generate`. DO NOT EDIT.

package tensorwire

// WithAlpha sets the option alpha of an op.
func WithAlpha(value float64) Attr {
	return Attr{"alpha", value}
}

// WithApproximate sets the option approximate of an op.
func WithApproximate(value bool) Attr {
	return Attr{"approximate", value}
}

// WithAxes sets the option axes of an op.
func WithAxes(values ...int) Attr {
	return Attr{"axes", loneOrList(values)}
}

// WithAxis sets the option axis of an op.
func WithAxis(values ...int) Attr {
	return Attr{"axis", loneOrList(values)}
}

// WithBeta1 sets the option beta1 of an op.
func WithBeta1(value float64) Attr {
	return Attr{"beta1", value}
}

// WithBeta2 sets the option beta2 of an op.
func WithBeta2(value float64) Attr {
	return Attr{"beta2", value}
}

// WithCausal sets the option causal of an op.
func WithCausal(value bool) Attr {
	return Attr{"causal", value}
}

// WithCopy sets the option copy of an op.
func WithCopy(value bool) Attr {
	return Attr{"copy", value}
}

// WithCorrection sets the option correction of an op.
func WithCorrection(value float64) Attr {
	return Attr{"correction", value}
}

// WithD sets the option d of an op.
func WithD(value float64) Attr {
	return Attr{"d", value}
}

// WithDelta sets the option delta of an op.
func WithDelta(value float64) Attr {
	return Attr{"delta", value}
}

// WithDescending sets the option descending of an op.
func WithDescending(value bool) Attr {
	return Attr{"descending", value}
}

// WithDilations sets the option dilations of an op.
func WithDilations(values ...int) Attr {
	return Attr{"dilations", loneOrList(values)}
}

// WithDType sets the option dtype of an op.
func WithDType(value DType) Attr {
	return Attr{"dtype", value}
}

// WithEndpoint sets the option endpoint of an op.
func WithEndpoint(value bool) Attr {
	return Attr{"endpoint", value}
}

// WithEps sets the option eps of an op.
func WithEps(value float64) Attr {
	return Attr{"eps", value}
}

// WithEpsilon sets the option epsilon of an op.
func WithEpsilon(value float64) Attr {
	return Attr{"epsilon", value}
}

// WithFullMatrices sets the option full_matrices of an op.
func WithFullMatrices(value bool) Attr {
	return Attr{"full_matrices", value}
}

// WithGroups sets the option groups of an op.
func WithGroups(value int) Attr {
	return Attr{"groups", value}
}

// WithIncludeInitial sets the option include_initial of an op.
func WithIncludeInitial(value bool) Attr {
	return Attr{"include_initial", value}
}

// WithIndexing sets the option indexing of an op.
func WithIndexing(value string) Attr {
	return Attr{"indexing", value}
}

// WithInvert sets the option invert of an op.
func WithInvert(value bool) Attr {
	return Attr{"invert", value}
}

// WithK sets the option k of an op.
func WithK(value int) Attr {
	return Attr{"k", value}
}

// WithKeepdims sets the option keepdims of an op.
func WithKeepdims(value bool) Attr {
	return Attr{"keepdims", value}
}

// WithMode sets the option mode of an op.
func WithMode(value string) Attr {
	return Attr{"mode", value}
}

// WithMomentum sets the option momentum of an op.
func WithMomentum(value float64) Attr {
	return Attr{"momentum", value}
}

// WithN sets the option n of an op.
func WithN(value int) Attr {
	return Attr{"n", value}
}

// WithNCols sets the option n_cols of an op.
func WithNCols(value int) Attr {
	return Attr{"n_cols", value}
}

// WithNesterov sets the option nesterov of an op.
func WithNesterov(value bool) Attr {
	return Attr{"nesterov", value}
}

// WithNorm sets the option norm of an op.
func WithNorm(value string) Attr {
	return Attr{"norm", value}
}

// WithOffset sets the option offset of an op.
func WithOffset(value int) Attr {
	return Attr{"offset", value}
}

// WithOrd sets the option ord of an op.
func WithOrd(value any) Attr {
	return Attr{"ord", value}
}

// WithOutputSize sets the option output_size of an op.
func WithOutputSize(values ...int) Attr {
	return Attr{"output_size", loneOrList(values)}
}

// WithPadding sets the option padding of an op.
func WithPadding(value any) Attr {
	return Attr{"padding", value}
}

// WithS sets the option s of an op.
func WithS(values ...int) Attr {
	return Attr{"s", loneOrList(values)}
}

// WithScale sets the option scale of an op.
func WithScale(value float64) Attr {
	return Attr{"scale", value}
}

// WithSide sets the option side of an op.
func WithSide(value string) Attr {
	return Attr{"side", value}
}

// WithSize sets the option size of an op.
func WithSize(value int) Attr {
	return Attr{"size", value}
}

// WithStable sets the option stable of an op.
func WithStable(value bool) Attr {
	return Attr{"stable", value}
}

// WithStep sets the option step of an op.
func WithStep(value any) Attr {
	return Attr{"step", value}
}

// WithStop sets the option stop of an op.
func WithStop(value any) Attr {
	return Attr{"stop", value}
}

// WithStrides sets the option strides of an op.
func WithStrides(values ...int) Attr {
	return Attr{"strides", loneOrList(values)}
}

// WithUpper sets the option upper of an op.
func WithUpper(value bool) Attr {
	return Attr{"upper", value}
}

// WithWeightDecay sets the option weight_decay of an op.
func WithWeightDecay(value float64) Attr {
	return Attr{"weight_decay", value}
}
