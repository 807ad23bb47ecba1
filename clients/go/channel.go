package tensorwire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync"

	"github.com/vmihailenco/msgpack/v5"
)

const (
	fullAtCommands = 4096
	fullAtBytes    = 16 << 20
	mostUnreported = 1024
	// idSize is what a freed id counts as, since the server also limits the values in a batch.
	idSize = 128
)

// command is one entry of the queue. It has one of fields, op and stream.
type command struct {
	fields []any
	op     *opCall
	// stream moves a large tensor, in a request of its own.
	stream *request
	// size is the bytes of tensor data that it carries.
	size int

	site    callSite
	inputs  []*handle
	outputs []*handle
	// onValue is given the command's value, if it has one.
	onValue func(value []byte) error
	err     error
	// answered is made for a command whose outcome goes to a waiting caller.
	answered chan struct{}
	// abandoned says that the caller stopped waiting, so its error is left for Sync.
	abandoned bool
	// cancelled says that the command's work is to be stopped.
	cancelled bool
}

// batch is a request that is sent until it is answered. The server runs it once.
type batch struct {
	request  request
	commands []*command
	// answers has the command for each index of the request, which also has `at` commands.
	answers []*command
}

// outage tells those who wait that the server could not be reached.
type outage struct {
	began chan struct{}
	err   error
}

// channel is a session's queue of commands, which one goroutine sends as numbered batches. Its
// lock guards all of the session's state, and is held by whoever calls its methods.
type channel struct {
	sync.Mutex
	transport *transport
	path      string
	// alive ends with the session, and its cause says why.
	alive  context.Context
	end    context.CancelCauseFunc
	closed bool
	// isSharing says that it has variables that are kept under a name.
	isSharing bool

	queue []*command
	// due is how many of the queue's commands are to be sent now. idleBytes counts for the rest.
	due, idleBytes int
	freed          []any
	openTraces     int
	nextID         int64
	signatures     signatures

	sending    bool
	unanswered *batch
	sequence   int64
	roundTrips int64
	outage     *outage
	waiters    int
	// cancelling has a channel for each cancel on its way, which is closed once it is answered.
	cancelling []chan struct{}

	// unreported has errors that no call has returned yet.
	unreported []error
	// failedSteps are the errors of commands with no output to stand for them, such as assignments.
	failedSteps []error
	// unkept counts the errors for which unreported had no room.
	unkept int
}

func newChannel(transport *transport, path string, slots int) *channel {
	c := &channel{transport: transport, path: path}
	c.signatures = signatures{byKey: map[string]*prepared{}, holders: make([]*prepared, max(slots, 1))}
	c.alive, c.end = context.WithCancelCause(context.Background())
	c.outage = &outage{began: make(chan struct{})}
	return c
}

// reserve gives the first of count consecutive ids.
func (c *channel) reserve(count int) int64 {
	c.nextID += int64(count)
	return c.nextID - int64(count)
}

func (c *channel) post(commands ...*command) {
	if c.alive.Err() != nil {
		return
	}
	c.queue = append(c.queue, commands...)
	for _, cmd := range commands {
		c.idleBytes += cmd.size
	}
	if len(c.queue)-c.due >= fullAtCommands || c.idleBytes >= fullAtBytes {
		c.flush()
	}
}

// flush starts to send the queue, then the frees, and then last.
func (c *channel) flush(last ...*command) {
	// A trace joins the queue only when it ends, and may use what has been freed meanwhile.
	if c.openTraces == 0 {
		for ids := range slices.Chunk(c.freed, fullAtCommands) {
			c.queue = append(c.queue, &command{fields: append([]any{"free"}, ids...), size: idSize * len(ids)})
		}
		c.freed = nil
	}
	c.queue = append(c.queue, last...)
	c.due, c.idleBytes = len(c.queue), 0
	if !c.sending {
		c.sending = true
		go c.sendDue()
	}
}

// ask sends the queue and cmd, and gives cmd's value. It lets go of the lock while it waits.
func (c *channel) ask(ctx context.Context, cmd *command) ([]byte, error) {
	if err := c.interruption(ctx); err != nil {
		return nil, err
	}
	var value []byte
	cmd.onValue = func(given []byte) error { value = given; return nil }
	cmd.answered = make(chan struct{})
	c.flush(cmd)
	outage := c.outage
	c.waiters++
	c.Unlock()
	select {
	case <-cmd.answered:
	case <-outage.began:
	case <-ctx.Done():
	case <-c.alive.Done():
	}
	c.Lock()
	c.waiters--
	select {
	case <-cmd.answered:
		return value, cmd.err
	default:
		cmd.abandoned = true
		if ctx.Err() != nil && c.waiters == 0 {
			c.cancel()
		}
		return nil, cmp.Or(c.interruption(ctx), outage.err)
	}
}

// query is ask for a command of plain fields, whose value it decodes.
func (c *channel) query(ctx context.Context, into any, fields ...any) error {
	value, err := c.ask(ctx, &command{fields: fields})
	if err != nil {
		return c.report(err)
	}
	return decode(value, into)
}

// cancel stops the work of all that has been sent or is due.
func (c *channel) cancel() {
	doomed := c.queue[:c.due]
	if c.unanswered != nil {
		doomed = slices.Concat(doomed, c.unanswered.commands)
	}
	for _, cmd := range doomed {
		cmd.cancelled = true
	}
	answered, stop := make(chan struct{}), c.cancelRequest()
	c.cancelling = append(c.cancelling, answered)
	go func() {
		defer close(answered)
		// If this one is lost, the batch is unanswered too, and is cancelled before it is sent again.
		_, _ = c.transport.repeat(c.alive, stop)
	}()
}

func (c *channel) cancelRequest() request {
	return request{method: "POST", path: fmt.Sprintf("%s/cancel?sequence=%d", c.path, c.sequence)}
}

func (c *channel) interruption(ctx context.Context) error {
	return cmp.Or(ctx.Err(), context.Cause(c.alive))
}

// drain waits until the server has checked all that is queued.
func (c *channel) drain(ctx context.Context) error {
	_, err := c.ask(ctx, &command{fields: []any{"free"}})
	return err
}

func (c *channel) sendDue() {
	c.Lock()
	defer c.Unlock()
	var err error
	for err == nil && (c.unanswered != nil || c.due > 0) {
		err = c.sendBatch()
	}
	c.sending = false
	if isPassing(err) {
		// The batch is kept, so the session goes on if the server comes back.
		c.outage.err = err
		close(c.outage.began)
		c.outage = &outage{began: make(chan struct{})}
	} else if err != nil {
		c.end(err)
		c.queue, c.due, c.unanswered = nil, 0, nil
	}
}

func (c *channel) sendBatch() (err error) {
	// A cancel that came after the next batch would be ignored.
	for len(c.cancelling) > 0 {
		answered := c.cancelling[0]
		c.cancelling = c.cancelling[1:]
		c.Unlock()
		<-answered
		c.Lock()
	}
	if c.unanswered == nil {
		if c.unanswered, err = c.takeBatch(); err != nil {
			return err
		}
	}
	b := c.unanswered
	isCancelled, stop := b.commands[0].cancelled, c.cancelRequest()
	c.Unlock()
	var reply []byte
	if isCancelled {
		_, err = c.transport.repeat(c.alive, stop)
	}
	if err == nil {
		reply, err = c.transport.repeat(c.alive, b.request)
	}
	c.Lock()
	if err != nil && (!b.request.raw || isPassing(err) || errors.Is(err, ErrSessionLost)) {
		return err
	}
	c.unanswered = nil
	c.roundTrips++
	if !b.request.raw {
		return c.settleBatch(b, reply)
	}
	// An upload's id exists only if this very request was sent twice.
	if errors.Is(err, ErrAlreadyExists) {
		err = nil
	}
	c.settle(b.commands[0], reply, err)
	return nil
}

func (c *channel) takeBatch() (*batch, error) {
	b := &batch{}
	var fields [][]any
	for size := 0; c.due > 0 && len(b.commands) < 2*fullAtCommands && size < fullAtBytes; {
		cmd := c.queue[0]
		if len(b.commands) > 0 && (cmd.stream != nil || cmd.cancelled != b.commands[0].cancelled) {
			break
		}
		c.queue[0], c.queue, c.due = nil, c.queue[1:], c.due-1
		b.commands = append(b.commands, cmd)
		size += cmd.size
		switch {
		case cmd.stream != nil:
			b.request = *cmd.stream
			return b, nil
		case cmd.op != nil:
			written, located := cmd.op.write(cmd, &c.signatures)
			if located {
				fields, b.answers = append(fields, []any{"at", cmd.site.String()}), append(b.answers, nil)
			}
			fields = append(fields, written)
		default:
			fields = append(fields, cmd.fields)
		}
		b.answers = append(b.answers, cmd)
	}
	c.sequence++
	body, err := encode(map[string]any{"sequence": c.sequence, "commands": fields})
	b.request = request{method: "POST", path: c.path + "/batches", body: body}
	return b, err
}

func (c *channel) settleBatch(b *batch, content []byte) error {
	var reply struct {
		Results []struct {
			At    int                `msgpack:"at"`
			Value msgpack.RawMessage `msgpack:"value"`
			Error *Error             `msgpack:"error"`
		} `msgpack:"results"`
		Warnings []string `msgpack:"warnings"`
	}
	if err := decode(content, &reply); err != nil {
		return err
	}
	for _, warning := range reply.Warnings {
		slog.Warn("tensorwire: " + warning)
	}
	results := reply.Results
	for at, cmd := range b.answers {
		var value []byte
		var err error
		if len(results) > 0 && results[0].At == at {
			if value = results[0].Value; results[0].Error != nil {
				err = results[0].Error
			}
			results = results[1:]
		}
		if cmd != nil {
			c.settle(cmd, value, err)
		}
	}
	return nil
}

func (c *channel) settle(cmd *command, value []byte, err error) {
	if err == nil && value != nil && cmd.onValue != nil {
		err = cmd.onValue(value)
	}
	if err != nil {
		c.fail(cmd, err)
	}
	if cmd.answered != nil {
		close(cmd.answered)
	}
}

// fail makes a command's outputs stand for its error, or for that of the input that caused it.
func (c *channel) fail(cmd *command, err error) {
	own, isOwn := err.(*Error)
	if at := slices.IndexFunc(cmd.inputs, func(h *handle) bool { return h != nil && h.err != nil }); at >= 0 {
		err, isOwn = cmd.inputs[at].err, false
	}
	// A command of a trace can be sent more than once.
	if cmd.err != nil {
		return
	}
	cmd.err = err
	isAsked := cmd.answered != nil
	// The user has seen the end of the context that a cancel comes from.
	isNews := !cmd.cancelled || !errors.Is(err, ErrCancelled)
	if isOwn && isNews && (!isAsked || cmd.abandoned) {
		if len(c.unreported) < mostUnreported {
			c.unreported = append(c.unreported, err)
		} else {
			c.unkept++
		}
	}
	if isAsked {
		return
	}
	if isOwn {
		cmd.site.blame(own)
	}
	for _, output := range cmd.outputs {
		output.err = err
	}
	if len(cmd.outputs) == 0 && len(c.failedSteps) < mostUnreported {
		c.failedSteps = append(c.failedSteps, err)
	}
}

// report notes that the user is about to see err.
func (c *channel) report(err error) error {
	isSeen := func(other error) bool { return other == err }
	c.unreported = slices.DeleteFunc(c.unreported, isSeen)
	c.failedSteps = slices.DeleteFunc(c.failedSteps, isSeen)
	return err
}

// reportFailedSteps gives them all as one error, or nil if there are none.
func (c *channel) reportFailedSteps() error {
	all := slices.Clone(c.failedSteps)
	for _, err := range all {
		c.report(err)
	}
	return joined(all)
}

// joined leaves out nils and repeated messages, and does not wrap a lone error.
func joined(all []error) error {
	seen := map[string]bool{}
	distinct := slices.DeleteFunc(all, func(err error) bool {
		if err == nil || seen[err.Error()] {
			return true
		}
		seen[err.Error()] = true
		return false
	})
	if len(distinct) == 1 {
		return distinct[0]
	}
	return errors.Join(distinct...)
}
