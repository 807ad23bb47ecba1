package tensorwire

// Schedule is a learning rate that follows the count of steps. The server works it out.
type Schedule struct {
	wire any
}

// ConstantRate is a rate that changes only if [Optimizer.LR] is assigned.
func ConstantRate(rate float64) Schedule { return Schedule{rate} }

// LinearSchedule goes from start to end, where it stays.
func LinearSchedule(start, end float64, steps int) Schedule {
	return PolynomialSchedule(start, end, steps, 1)
}

// PolynomialSchedule is like [LinearSchedule], with what is left of the way raised to power.
func PolynomialSchedule(start, end float64, steps int, power float64) Schedule {
	return Schedule{map[string]any{"kind": "linear", "start": start, "end": end, "steps": steps, "power": power}}
}

// CosineDecay goes from start along half a cosine to end, where it stays.
func CosineDecay(start, end float64, steps int) Schedule {
	return Schedule{map[string]any{"kind": "cosine", "start": start, "end": end, "steps": steps}}
}

// ExponentialDecay is start times factor to the power of step / every.
func ExponentialDecay(start, factor float64, every int) Schedule {
	return Schedule{map[string]any{"kind": "exponential", "start": start, "factor": factor, "every": every}}
}

// StepDecay is like [ExponentialDecay], with the power rounded down.
func StepDecay(start, factor float64, every int) Schedule {
	decay := ExponentialDecay(start, factor, every)
	decay.wire.(map[string]any)["staircase"] = true
	return decay
}

// JoinSchedules lets the next schedule take over at each boundary, and count its steps from there.
func JoinSchedules(schedules []Schedule, boundaries ...int) Schedule {
	parts := make([]any, len(schedules))
	for at, schedule := range schedules {
		parts[at] = schedule.wire
	}
	return Schedule{map[string]any{"kind": "join", "schedules": parts, "boundaries": list(boundaries)}}
}

// WarmupCosine is a line from 0 to peak in warmup steps, and then a cosine that reaches end at steps.
func WarmupCosine(peak, end float64, warmup, steps int) Schedule {
	decay := CosineDecay(peak, end, steps-warmup)
	if warmup == 0 {
		return decay
	}
	return JoinSchedules([]Schedule{LinearSchedule(0, peak, warmup), decay}, warmup)
}
