module tensorwire

go 1.23

require (
	github.com/vmihailenco/msgpack/v5 v5.4.1
	github.com/x448/float16 v0.8.4
)

require github.com/vmihailenco/tagparser/v2 v2.0.0 // indirect
