// Package tensorwire is a client of a tensorwire server, which holds tensors and computes on them.
//
// [Connect] opens a [Session]. Ops are methods of a [Scope], which owns what they make. An op is
// queued and gives its result at once; only calls that take a context wait for the server.
//
// An op that fails gives a tensor that stands for the error, and so does every op on that tensor.
// Model code therefore checks no errors: [Read] returns the first one, with the line that caused it.
//
// Everything here is safe for use by several goroutines.
package tensorwire
