package tensorwire

import (
	"fmt"
	"runtime"
	"strings"
)

// Error is any failure but that of a context. Match it against the Err values with [errors.Is].
type Error struct {
	// Code is one of TensorFlow's status codes, such as "INVALID_ARGUMENT".
	Code string `msgpack:"code"`
	// Reason may narrow the code, as "dtype" does.
	Reason string `msgpack:"reason"`
	// Ending may say why a session was lost: "closed", "expired", "restarted", "crashed" or "dismissed".
	Ending  string `msgpack:"ending"`
	Message string `msgpack:"message"`
	cause   error
}

func (e *Error) Error() string {
	if e.Message == "" {
		return strings.TrimSpace("tensorwire: " + e.Code + " " + e.Reason)
	}
	return "tensorwire: " + e.Message
}

// Is reports whether e has the code of target, and its reason and ending if it has them.
func (e *Error) Is(target error) bool {
	kind, ok := target.(*Error)
	return ok && kind.Code == e.Code && (kind.Reason == "" || kind.Reason == e.Reason) &&
		(kind.Ending == "" || kind.Ending == e.Ending)
}

// Unwrap gives the network's error behind an [ErrUnavailable].
func (e *Error) Unwrap() error { return e.cause }

func errorf(kind error, format string, args ...any) *Error {
	made := *kind.(*Error)
	made.Message = fmt.Sprintf(format, args...)
	return &made
}

// callSite is a call's stack. Few calls fail, so it becomes text only when needed.
type callSite [6]uintptr

func here() (site callSite) {
	runtime.Callers(3, site[:])
	return site
}

// String gives the innermost line outside this package.
func (site callSite) String() string {
	frames := runtime.CallersFrames(site[:])
	for {
		frame, more := frames.Next()
		if !more || !strings.HasPrefix(frame.Function, "tensorwire.") {
			return fmt.Sprintf("%s:%d", frame.File, frame.Line)
		}
	}
}

// blame adds the line to an error that does not yet name it.
func (site callSite) blame(err *Error) *Error {
	if line := site.String(); !strings.Contains(err.Message, line) {
		err.Message += " (at " + line + ")"
	}
	return err
}
